// The buttons that change a campaign. Each asks first, and reports what a worker made of it.

import { call } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./format.js";

const dialog = document.querySelector("dialog");
const toast = document.querySelector("#toast");
let toastTimer;
let awaited = null;

export function actionsFor(campaign, status) {
  if (awaited?.campaign === campaign && status.revision > awaited.revision) {
    say(`In effect: ${awaited.changes}.`, 6000);
    awaited = null;
  }

  const button = (label, subject, effect, order, extra = () => null) => {
    const onclick = () => ask(label, subject, effect, extra(), { campaign, ...order }, status);
    return h("button", { onclick, "aria-label": `${label} ${subject}` }, label);
  };
  const toggle = (subject, paused, arms) =>
    paused
      ? button("Resume", subject, "It will be served again.", { action: "resume", arms })
      : button("Pause", subject, "It will not be served. Counting goes on.", { action: "pause", arms });
  const versions = [...(status.versions ?? [])].reverse().filter((it) => it.version !== status.version);
  const versionPicker = () => {
    const option = (it) => h("option", { value: it.version }, `${it.version}, of ${moment(it.at_ms)}`);
    return h("label", "Version", h("select", { name: "version" }, versions.map(option)));
  };
  const until = "until you unfreeze it. Pauses still apply, and learning goes on.";

  return {
    armButton: (name, arm) => toggle(name, arm.paused, [name]),
    campaignButtons: () => [
      status.frozen
        ? button("Unfreeze", campaign, "What it has learned will serve.", { action: "unfreeze" })
        : button("Freeze", campaign, `Its weights stay as they are ${until}`, { action: "freeze" }),
      versions.length > 0 &&
        button("Roll back", campaign, `Those weights serve ${until}`, { action: "rollback" }, versionPicker),
      toggle(campaign, status.paused, []),
    ],
  };
}

function ask(label, subject, effect, extra, order, { revision }) {
  const problem = h("p.worse", { role: "alert" });
  const confirm = h("button.primary", label);
  const onsubmit = async (event) => {
    event.preventDefault();
    const { comment, version = 0 } = Object.fromEntries(new FormData(event.target));
    confirm.disabled = true;
    try {
      const note = { by: "dashboard", comment, version: Number(version) };
      const changes = (await call("v1/changes", { ...order, ...note })).changes.join("; ");
      dialog.close();
      if (!changes) return say("It was so already.", 6000);
      awaited = { campaign: order.campaign, revision, changes };
      say(`Stored, and waiting for a worker: ${changes}.`, 60_000);
    } catch (error) {
      problem.textContent = error.message;
      confirm.disabled = false;
    }
  };
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  dialog.replaceChildren(
    h(
      "form",
      { onsubmit },
      h("h2", { id: "question" }, `${label} `, h("bdi", subject), "?"),
      h("p.note", effect),
      extra,
      h("label", "Why, for the history (optional)", h("input", { name: "comment", maxlength: 200 })),
      problem,
      h("div.buttons", cancel, confirm),
    ),
  );
  dialog.showModal();
}

function say(text, forMs) {
  toast.textContent = text;
  toast.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), forMs);
}
