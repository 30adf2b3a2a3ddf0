// Numbers and times, as the reader's locale writes them.

const writer = (options) => {
  const format = new Intl.NumberFormat(undefined, options);
  return (value) => (value == null ? "–" : format.format(value));
};

export const count = writer({ maximumFractionDigits: 0 });
export const brief = writer({ notation: "compact", maximumSignificantDigits: 3 });
export const share = writer({ style: "percent", maximumFractionDigits: 0 });
export const percent = writer({ style: "percent", maximumSignificantDigits: 3 });
export const amount = writer({ maximumSignificantDigits: 3 });
export const signed = writer({
  style: "percent",
  maximumFractionDigits: 1,
  signDisplay: "exceptZero",
});

export const isMoney = (goal) => goal === "value" || goal === "profit";

/** A goal per impression, which is a percentage unless the goal is money. */
export const rateOf = (goal) => (isMoney(goal) ? amount : percent);

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  const units = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];
  const [unit, size] = units.find(([, size]) => ms >= size) ?? units.at(-1);
  return `${amount(Math.round((10 * ms) / size) / 10)} ${unit}`;
}

const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export const moment = (ms) =>
  new Date(ms).toLocaleString(undefined, { ...DAY, ...CLOCK, second: "2-digit" });

export function tick(ms, spanMs) {
  const parts = spanMs > 4 * 86_400_000 ? DAY : spanMs > 86_400_000 ? { ...DAY, ...CLOCK } : CLOCK;
  return new Date(ms).toLocaleString(undefined, parts);
}
