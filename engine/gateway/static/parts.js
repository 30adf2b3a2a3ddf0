// Pieces that both pages use.

import { h } from "./dom.js";
import { signed } from "./format.js";

export const card = (title, note, ...body) =>
  h("section.card", h("h2", title), note && h("p.note", note), body);

export const empty = (text) => h("p.empty", text);

export const badge = (health) => h("span.badge", { "data-health": health }, health);

export const warnings = (texts) =>
  h("ul.warnings", { "aria-label": "Warnings" }, texts.map((text) => h("li", text)));

export const figure = (label, value, note) =>
  h("div.figure", h("dt", label), h("dd", value), note && h("dd.note", note));

/** Headings are [text, class] or text. Cells repeat them, for the stacked layout of a phone. */
export function table(headings, rows) {
  const columns = headings.map((it) => (Array.isArray(it) ? it : [it]));
  const cell = (content, index) =>
    h("td", { class: columns[index][1], "data-label": columns[index][0] }, content);
  return h(
    "table",
    h("thead", h("tr", columns.map(([text, kind]) => h("th", { class: kind }, text)))),
    h("tbody", rows.map((row) => h("tr", row.map(cell)))),
  );
}

/** A relative change, coloured only when its whole interval is on one side of zero. */
export function change(estimate) {
  if (!estimate) return h("span.muted", "–");
  const below = estimate.high != null && estimate.high < 0;
  const side = estimate.low > 0 ? "better" : below ? "worse" : "unsure";
  return h(`span.${side}`, { title: range(estimate) }, signed(estimate.value));
}

export const range = ({ low, high }, write = signed) =>
  low == null || high == null ? "no interval yet" : `${write(low)} to ${write(high)}`;
