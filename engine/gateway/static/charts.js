// The charts. Shapes are stretched SVG and labels are HTML, so text is one size at any width.

import { h } from "./dom.js";
import { count, duration, moment, share, tick } from "./format.js";

export const COLOURS = 8;
export const OTHERS = Symbol("other arms");

const at = (fraction) => `${(100 * fraction).toFixed(2)}%`;
const points = (pairs) => pairs.map(([x, y]) => `${x.toFixed(5)},${(1 - y).toFixed(5)}`).join("L");

function plot(label, shapes, ticks) {
  const box = { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": label };
  const levels = [0, 0.25, 0.5, 0.75, 1];
  return h(
    "div.plot",
    h("svg", box, levels.map((y) => h("line.grid", { x1: 0, x2: 1, y1: y, y2: y })), shapes),
    levels.map((y) => h("span.y", { style: { bottom: at(y) } }, share(y))),
    ticks.map(([x, text]) =>
      h("span.x", { style: { left: at(x), translate: `-${at(x)}` } }, text),
    ),
  );
}

/** Each arm's share of the impressions, stacked. `colours` has the arms to draw apart. */
export function shareChart(timeline, colours) {
  const start = timeline[0].start_ms;
  const span = timeline.at(-1).end_ms - start;
  const x = (ms) => (ms - start) / span;
  const bands = new Map([...colours.keys(), OTHERS].map((arm) => [arm, ""]));
  const hints = timeline.map((period) => {
    const counts = new Map([...bands.keys()].map((arm) => [arm, 0]));
    for (const [name, shown] of Object.entries(period.impressions)) {
      const arm = colours.has(name) ? name : OTHERS;
      counts.set(arm, counts.get(arm) + shown);
    }
    const total = [...counts.values()].reduce((a, b) => a + b);
    const [left, right] = [x(period.start_ms), x(period.end_ms)];
    const lines = [`From ${moment(period.start_ms)}: ${count(total)} impressions`];
    let floor = 0;
    for (const [arm, shown] of counts) {
      if (shown <= 0) continue;
      const top = floor + shown / total;
      const corners = [[left, floor], [left, top], [right, top], [right, floor]];
      bands.set(arm, `${bands.get(arm)}M${points(corners)}Z`);
      lines.push(`${arm === OTHERS ? "other arms" : arm}: ${share(shown / total)}`);
      floor = top;
    }
    return h("rect.hint", { x: left, width: right - left, height: 1 }, h("title", lines.join("\n")));
  });
  const drawn = [...bands].filter(([, d]) => d);
  const ticks = [0, 0.5, 1].map((place) => [place, tick(start + place * span, span)]);
  const shapes = drawn.map(([arm, d]) => h(`path.band.${colours.get(arm) ?? "other"}`, { d }));
  return [
    plot("Each arm's share of the impressions over time", [shapes, hints], ticks),
    h("ul.legend", drawn.map(([arm]) => h("li", armName(arm, colours)))),
  ];
}

/** The share of outcomes that has arrived by each age, on a logarithmic scale of age. */
export function delayChart(curve) {
  const scale = (ms) => Math.log1p(ms / 1000);
  const x = (ms) => scale(ms) / scale(curve.at(-1).age_ms);
  const line = `M${points([[0, 0], ...curve.map((point) => [x(point.age_ms), point.share])])}`;
  const ticks = [10e3, 60e3, 600e3, 3600e3, 86400e3, 30 * 86400e3]
    .filter((ms) => x(ms) < 0.85)
    .concat(curve.at(-1).age_ms)
    .map((ms) => [x(ms), duration(ms)]);
  const shapes = [h("path.area", { d: `${line}L1,1Z` }), h("path.curve", { d: line })];
  return plot("The share of outcomes that has arrived, by age", shapes, ticks);
}

/** An estimate and its interval, on the scale from `least` to `most`. */
export function intervalBar({ low, mean, high }, [least, most], colour) {
  const x = (value) => Math.min(Math.max((value - least) / (most - least || 1), 0), 1);
  const [from, to] = [x(low ?? least), x(high ?? most)];
  return h(
    `div.interval.${colour}`,
    least < 0 && h("u", { style: { left: at(x(0)) } }),
    h("i", { style: { left: at(from), width: at(to - from) } }),
    h("b", { style: { left: at(x(mean)) } }),
  );
}

/** One bar, split by [arm, share] pairs. */
export function splitBar(shares, colours) {
  const part = ([arm, value]) =>
    h(`i.${colours.get(arm) ?? "other"}`, {
      title: `${arm}: ${share(value)}`,
      style: { width: at(value) },
    });
  return h("div.split", shares.map(part));
}

export function armName(arm, colours) {
  const text = arm === OTHERS ? "other arms" : arm;
  return h("span.arm", h(`i.${colours.get(arm) ?? "other"}`), h("bdi", text));
}
