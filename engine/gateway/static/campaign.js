// One campaign's page.

import { actionsFor } from "./actions.js";
import { COLOURS, armName, delayChart, intervalBar, shareChart, splitBar } from "./charts.js";
import { h } from "./dom.js";
import { brief, count, duration, isMoney, moment, plural, rateOf, share } from "./format.js";
import { badge, card, change, empty, figure, range, table, warnings } from "./parts.js";

const ARMS_SHOWN = 30;
let allArms = false;

export function campaignPage(name, status, redraw) {
  const actions = actionsFor(name, status);
  const colours = armColours(status.arms);
  const facts = [
    status.goal && `Goal: ${status.goal}`,
    status.policy && `Policy: ${status.policy}`,
    status.version && `Version ${status.version}`,
    status.held_version && `Held at the weights of version ${status.held_version}`,
    status.reset_ms && `Learning since ${moment(status.reset_ms)}`,
  ];
  return [
    h("a.back", { href: "#" }, "‹ All campaigns"),
    h(
      "div.heading",
      h(
        "div",
        h("h1", h("bdi", name), " ", badge(status.health)),
        h("p.note", facts.filter(Boolean).join(" · ")),
      ),
      status.applied && h("div.buttons", actions.campaignButtons()),
    ),
    warnings(status.warnings),
    figures(status),
    armsCard(status, colours, actions, redraw),
    h("div.pair", trafficCard(status, colours), delayCard(status)),
    status.experiment && experimentCard(status),
    h("div.pair", contextsCard(status, colours), changesCard(status)),
  ];
}

/** The busiest arms get a colour, in order of name, so that colours seldom move. */
function armColours(arms) {
  const busiest = Object.keys(arms).sort((a, b) => arms[b].impressions - arms[a].impressions);
  return new Map(busiest.slice(0, COLOURS).sort().map((arm, index) => [arm, `c${index}`]));
}

function figures({ arms, gain, goal, spend, return_on_spend: back }) {
  const total = (key) => Object.values(arms).reduce((sum, arm) => sum + arm[key], 0);
  const shown = total("impressions");
  const each = (key) => shown > 0 && `${rateOf(key)(total(key) / shown)} per impression`;
  return h(
    "dl.figures",
    figure("Impressions", brief(shown), plural(Object.keys(arms).length, "arm")),
    figure("Clicks", brief(total("clicks")), each("clicks")),
    isMoney(goal)
      ? figure("Value", brief(total("value")), plural(total("conversions"), "conversion"))
      : figure("Conversions", brief(total("conversions")), each("conversions")),
    spend > 0 && figure("Spend", brief(spend), `returned ${brief(back)} times`),
    figure("Gain over an even split", change(gain), gain ? range(gain) : "not known yet"),
  );
}

function armsCard({ arms, goal, applied }, colours, actions, redraw) {
  const write = rateOf(goal);
  // In order of name, so that a button does not move from under the pointer.
  const listed = Object.entries(arms).sort(([a], [b]) => a.localeCompare(b, [], { numeric: true }));
  const rates = listed.map(([, arm]) => arm.rate).filter((rate) => rate?.mean);
  const least = Math.min(0, ...rates.map((rate) => rate.low));
  const most = Math.max(0, ...rates.map((rate) => Math.min(rate.high ?? Infinity, 3 * (rate.mean - least))));
  const outcome = goal === "clicks" ? "clicks" : "conversions";
  const row = ([name, arm]) => {
    const known = rates.includes(arm.rate);
    const state = arm.paused ? "paused" : arm.applied === false ? "not applied" : null;
    return [
      [armName(name, colours), " ", state && badge(state)],
      h("div.share", h("span", share(arm.probability)), splitBar([[name, arm.probability]], colours)),
      count(arm.impressions),
      count(arm[outcome]),
      known ? [write(arm.rate.mean), h("p.note", range(arm.rate, write))] : "–",
      known && intervalBar(arm.rate, [1.05 * least, 1.05 * most], colours.get(name) ?? "other"),
      applied && arm.applied !== false && actions.armButton(name, arm),
    ];
  };
  const headings = [
    ["Arm", "name"],
    "Traffic now",
    ["Impressions", "number"],
    [outcome === "clicks" ? "Clicks" : "Conversions", "number"],
    ["Rate", "number"],
    ["95% interval", "chart"],
    ["", "action"],
  ];
  const early = rates.find((rate) => rate.provisional);
  const cover = early
    ? `, so far only within ${duration(early.horizon ?? 0)} of an impression`
    : ", once every window has closed";
  const showAll = () => {
    allArms = true;
    redraw();
  };
  const cut = !allArms && listed.length > ARMS_SHOWN;
  return card(
    "Arms",
    goal && `The rate is the ${goal} per impression to expect if the arm had all traffic${cover}.`,
    table(headings, (cut ? listed.slice(0, ARMS_SHOWN) : listed).map(row)),
    cut && h("button.more", { onclick: showAll }, `Show all ${count(listed.length)}`),
  );
}

function trafficCard({ timeline }, colours) {
  return card(
    "Traffic over time",
    "Each arm's share of the impressions served.",
    timeline?.length ? shareChart(timeline, colours) : empty("No traffic to show yet."),
  );
}

function delayCard({ delay }) {
  const title = `How long ${delay?.outcome ?? "outcomes"} take`;
  if (!delay?.curve.at(-1)?.age_ms) return card(title, null, empty("Too few have arrived to tell."));
  const half = delay.curve.find((point) => point.share >= 0.5);
  const note = [
    half && `Half arrive within ${duration(half.age_ms)}.`,
    delay.still_expected >= 1 && `About ${count(delay.still_expected)} are still to come.`,
    delay.provisional && `Longer delays than ${duration(delay.horizon)} cannot be seen yet.`,
  ];
  return card(title, note.filter(Boolean).join(" "), delayChart(delay.curve));
}

function experimentCard({ experiment, goal }) {
  const groups = Object.entries(experiment.groups);
  const write = rateOf(goal);
  const bounds = groups.flatMap(([, { lift }]) => [lift?.low, lift?.value, lift?.high]);
  const reach = 1.1 * Math.max(0.01, ...bounds.map((bound) => Math.abs(bound ?? 0)));
  const row = ([name, { lift, rate, ...group }]) => [
    h("bdi", name),
    share(group.share),
    count(group.impressions),
    rate ? [write(rate.mean), h("p.note", range(rate, write))] : "–",
    [change(lift), lift && h("p.note", range(lift))],
    lift && intervalBar({ ...lift, mean: lift.value }, [-reach, reach], "c0"),
  ];
  const numbers = ["Share", "Impressions", "Rate", "Lift"].map((text) => [text, "number"]);
  return card(
    "Lift over control",
    "A lift is coloured once its interval leaves out zero.",
    table([["Group", "name"], ...numbers, ["Interval", "chart"]], groups.map(row)),
  );
}

function contextsCard({ contexts }, colours) {
  const title = "Winners by context";
  if (!contexts?.busiest.length) return card(title, null, empty("No context is in use."));
  const row = ({ context, traffic, leader, probabilities }) => [
    Object.entries(context).map(([field, value]) => `${field}: ${value}`).join(", ") || "any other",
    share(traffic),
    leader == null ? "–" : armName(leader, colours),
    splitBar(Object.entries(probabilities).sort((a, b) => b[1] - a[1]), colours),
  ];
  const headings = [["Context", "name"], ["Traffic", "number"], "Leader", ["Split", "chart"]];
  const seen = contexts.busiest.filter((it) => it.traffic > 0);
  return card(
    title,
    contexts.count > contexts.busiest.length && `The busiest of ${count(contexts.count)}.`,
    table(headings, seen.map(row)),
  );
}

function changesCard({ changes = [] }) {
  const item = (it) =>
    h(
      "li",
      it.accepted ? it.changes?.join("; ") || "no change" : h("span.worse", `Refused: ${it.reason}`),
      h("p.note", [moment(it.at_ms), it.by, it.comment].filter(Boolean).join(" · ")),
    );
  const list = h("ol.changes", [...changes].reverse().map(item));
  return card("Recent changes", null, changes.length ? list : empty("None yet."));
}
