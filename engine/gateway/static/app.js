// Shows the page that the address names, and keeps it current.

import { Refusal, call, hasToken, setToken } from "./api.js";
import { campaignPage } from "./campaign.js";
import { h, show } from "./dom.js";
import { listPage } from "./list.js";
import { card, empty } from "./parts.js";

const REFRESH_MS = 1500;

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
let timer;
let turn = 0;

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const name = new URLSearchParams(location.hash.slice(1)).get("campaign");
  const path = name === null ? "v1/campaigns" : `v1/campaign?${new URLSearchParams({ name })}`;
  const answer = await call(path).catch((error) => error);
  if (mine !== turn) return;
  if (answer instanceof Refusal && [401, 403].includes(answer.status)) return askForToken();
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  document.title = name === null ? "Banditstream" : `${name} · Banditstream`;
  if (!(answer instanceof Error)) {
    report(answer.connected ? null : "Cut off from the back end: figures may be old");
    const draw = () =>
      show(main, name === null ? listPage(answer, draw) : campaignPage(name, answer, draw));
    draw();
  } else if (answer.status === 404) {
    report(null);
    const advice = "Nothing is known of this campaign. A new one shows once a worker has taken it.";
    show(main, [h("a.back", { href: "#" }, "‹ All campaigns"), card(name, null, empty(advice))]);
  } else {
    report(answer instanceof Refusal ? answer.message : "No answer from the gateway; trying again");
  }
}

function report(problem) {
  connection.textContent = problem ?? "Live";
  connection.className = problem ? "worse" : "better";
}

function askForToken() {
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(event.target.token.value);
    refresh();
  };
  const field = { name: "token", type: "password", required: true, pattern: "[!-~]+" };
  connection.textContent = "";
  main.replaceChildren(
    h(
      "form.card.sign-in",
      { onsubmit },
      h("h2", "Sign in"),
      h("label", "The gateway's operate token", h("input", field)),
      hasToken() && h("p.worse", { role: "alert" }, "That token may not operate this gateway."),
      h("button.primary", "Sign in"),
    ),
  );
}

addEventListener("hashchange", () => {
  main.replaceChildren();
  refresh();
});
document.addEventListener("visibilitychange", () => {
  if (!main.querySelector(".sign-in")) refresh();
});
refresh();
