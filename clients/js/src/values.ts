// Reads a request's values, by the same rules as the engine and the other clients.

export type Name = string | number | bigint;
export type Context = Readonly<Record<string, unknown>>;

export type Seen = Readonly<Record<string, number>>;

export const SEEN_PREFIX = "$seen:";

const JSON_NUMBER = /^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$/;

export function asCategory(value: unknown): string | undefined {
  if (typeof value === "string") return value;
  const whole = Number.isInteger(value) && Math.abs(value as number) <= 2 ** 53;
  const readable = whole || typeof value === "boolean" || typeof value === "bigint";
  return readable ? String(value) : undefined;
}

export function asNumber(value: unknown): number | undefined {
  const convertible =
    typeof value === "bigint" || (typeof value === "string" && JSON_NUMBER.test(value));
  const number = convertible ? Number(value) : value;
  return Number.isFinite(number) ? (number as number) : undefined;
}

/** An id, user, arm or campaign as text. */
export function asName(value: unknown, role: string): string {
  const text = asCategory(value);
  if (!text || typeof value === "boolean") {
    throw new TypeError(`${role} is ${String(value)}; use text that is not empty, or a whole number`);
  }
  return text;
}

export function asUser(value: unknown): string | undefined {
  return value === undefined || value === null || value === "" ? undefined : asName(value, "user");
}

/** A copy of the context, with a field for each arm's exposure. */
export function withSeen(context?: Context, seen?: Seen): Context {
  const merged: Record<string, unknown> = { ...context };
  if (!seen) return merged;
  for (const [arm, count] of seen instanceof Map ? seen : Object.entries(seen)) {
    const number = asNumber(count) ?? -1;
    if (number < 0) throw new TypeError(`seen.${arm} is ${String(count)}; use a count, from 0 up`);
    merged[SEEN_PREFIX + arm] = number;
  }
  return merged;
}

/** What the engine learns wear from: the user's exposure to this arm, and to all of them. */
export function exposure(context: Context, arm: string): Context {
  const fields = Object.keys(context).filter((field) => field.startsWith(SEEN_PREFIX));
  const count = (field: string) => asNumber(context[field]) ?? 0;
  const all = fields.reduce((sum, field) => sum + count(field), 0);
  return fields.length ? { $seen: count(SEEN_PREFIX + arm), $seen_any: all } : {};
}

/** The context without the values that no policy can read, some of which JSON cannot hold. */
export function recordable(context: Context): Context {
  return Object.fromEntries(
    Object.entries(context)
      .filter(([, value]) => asCategory(value) !== undefined || asNumber(value) !== undefined)
      .map(([field, value]) => [field, typeof value === "bigint" ? String(value) : value]),
  );
}
