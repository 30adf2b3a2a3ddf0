// Reads a request's values, by the same rules as the engine and the other clients.

export type Name = string | number | bigint;
export type Context = Readonly<Record<string, unknown>>;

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

/** The context without the values that no policy can read, some of which JSON cannot hold. */
export function recordable(context: Context): Context {
  return Object.fromEntries(
    Object.entries(context)
      .filter(([, value]) => asCategory(value) !== undefined || asNumber(value) !== undefined)
      .map(([field, value]) => [field, typeof value === "bigint" ? String(value) : value]),
  );
}
