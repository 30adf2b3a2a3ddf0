// Builds and updates elements. Text only ever becomes text nodes, so no name can be markup.

const SVG = new Set(["svg", "path", "line", "rect", "title"]);
const HANDLERS = ["onclick", "oninput", "onsubmit"];

/** h("td.number", {title: "…"}, children…); the attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (HANDLERS.includes(name)) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** Makes `parent` hold `children`, reusing its nodes so that focus and scrolling survive. */
export function show(parent, children) {
  const wanted = present(children).map((it) => (it instanceof Node ? it : new Text(it)));
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (node instanceof Element) update(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, node) {
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (name === "style") old.style.cssText = value;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = node[name];
  show(old, [...node.childNodes]);
}

function present(children) {
  return children.flat(Infinity).filter((it) => it != null && it !== false);
}
