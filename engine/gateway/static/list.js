// The list of campaigns.

import { h } from "./dom.js";
import { brief, count, plural, rateOf, share } from "./format.js";
import { badge, card, change, empty, figure, table, warnings } from "./parts.js";

const PAGE = 50;
const TROUBLED = ["refused", "warning", "not applied"];

let search = "";
let shown = PAGE;

export function listPage({ campaigns, events, lag, warnings: texts = [] }, redraw) {
  const troubled = (campaign) => TROUBLED.includes(campaign.health);
  const found = campaigns
    .filter(({ name, health }) => name.toLowerCase().includes(search) || health === search)
    .sort((a, b) => troubled(b) - troubled(a) || b.impressions - a.impressions);
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const fate = (name) => events && sum(Object.values(events).map((fates) => fates[name]));
  const oninput = (event) => {
    [search, shown] = [event.target.value.trim().toLowerCase(), PAGE];
    redraw();
  };
  const showMore = () => {
    shown += 4 * PAGE;
    redraw();
  };
  const box = { type: "search", placeholder: "Find a campaign", "aria-label": "Find", value: search };
  return [
    h("div.heading", h("h1", "Campaigns"), h("input", { ...box, oninput })),
    warnings(texts),
    h(
      "dl.figures",
      figure("Campaigns", count(campaigns.length), `${campaigns.filter(troubled).length} to look at`),
      figure("Events counted", brief(fate("counted")), `of ${brief(fate("received"))} received`),
      figure("Invalid events", brief(fate("invalid")), "kept as dead letters"),
      figure("Backlog", brief(lag && sum(Object.values(lag))), "records waiting for a worker"),
    ),
    campaigns.length
      ? h(
          "section.card",
          found.length ? campaignTable(found.slice(0, shown)) : empty("No campaign matches."),
          found.length > shown &&
            h("button.more", { onclick: showMore }, `Show more of ${count(found.length)}`),
        )
      : card(
          "No campaigns yet",
          null,
          empty("Run `banditstream apply FILE`, and start a worker with `banditstream run`."),
        ),
  ];
}

function campaignTable(campaigns) {
  const headings = [
    ["Campaign", "name"],
    "Health",
    ["Impressions", "number"],
    ["Goal per impression", "number"],
    "Leading arm",
    ["Gain over even split", "number"],
  ];
  const row = ({ name, goal, leader, impressions, ...campaign }) => [
    [
      h("a", { href: `#${new URLSearchParams({ campaign: name })}` }, h("bdi", name)),
      h("p.note", campaign.warning ?? `${plural(campaign.arms, "arm")}, for ${goal}`),
    ],
    badge(campaign.health),
    count(impressions),
    rateOf(goal)(impressions && goal ? campaign[goal] / impressions : null),
    leader ? [h("bdi", leader.arm), h("span.muted", ` ${share(leader.probability)}`)] : "–",
    change(campaign.gain),
  ];
  return table(headings, campaigns.map(row));
}
