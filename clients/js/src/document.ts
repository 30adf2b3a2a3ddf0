// Checks a whole policy document on arrival, so that no request can stumble on it later.

import { BadDocument } from "./errors.js";
import { SEEN_PREFIX } from "./values.js";

export const TICKETS = 2 ** 32;
export const MILLION = 1_000_000;
const FORMAT = 2;
const MAX_ARMS = 10_000;
const MAX_DEPTH = 64;
const MAX_DRAWS = 64;
const MAX_TERMS = 64;
const MAX_SCORE = 2 ** 20;
const MAX_SUMS = 2 ** 16;

/** The goal per impression. While `provisional`, it covers ages up to `horizon` ms only. */
export interface Rate {
  mean: number;
  provisional: boolean;
  horizon?: number;
}

export interface Condition {
  field: string;
  categories?: Set<string | undefined>;
  min: number;
  max: number;
}

export interface Arm {
  name: string;
  paused: boolean;
  starts: number;
  ends: number;
  requires: Condition[];
  minShare: number;
  maxShare: number;
  rate?: Rate;
  frequencyCap?: number;
  seenField: string;
  parts?: Readonly<Record<string, string>>;
}

/** What a node has, or takes from its ancestors. */
interface Inheritance {
  rankings: Map<number, number[][]>;
  order: number[];
  rates: (number | undefined)[];
}

export interface Leaf extends Inheritance {
  weights: number[];
}

/** Picks a child by one field of the context. */
export interface Fork<Child> {
  field: string;
  byCategory?: Map<string | undefined, Child>;
  edges: number[];
  children: Child[];
  fallback: Child;
}

export interface Branch extends Fork<Leaf | Branch> {}

/** A row has a score for each scored arm, or for each in each draw. */
export interface Scores {
  arms: number[];
  draws: number;
  base: number[];
  terms: Fork<number[]>[];
  wear?: { edges: number[]; rows: number[][] };
}

export interface Group {
  /** Undefined in a campaign with no experiment. */
  name?: string;
  ticketEnd: number;
  explore: number;
  tree: Leaf | Branch;
  scores?: Scores;
}

export interface PolicyDocument {
  campaign: string;
  version: number;
  paused: boolean;
  arms: Arm[];
  /** The main group is last. */
  groups: Group[];
  groupSalt: string;
}

type Fields = Record<string, unknown>;

function checked<T>(value: unknown, holds: boolean, place: string, expected: string): T {
  if (holds) return value as T;
  const found = JSON.stringify(value)?.slice(0, 60) ?? "missing";
  throw new BadDocument(`${place} is ${found}; expected ${expected}`);
}

const text = (value: unknown, place: string) =>
  checked<string>(value, typeof value === "string", place, "text");
const flag = (value: unknown = false, place: string) =>
  checked<boolean>(value, typeof value === "boolean", place, "true or false");
const list = (value: unknown, place: string) =>
  checked<unknown[]>(value, Array.isArray(value), place, "a list");
const number = (value: unknown, place: string) =>
  checked<number>(value, Number.isFinite(value), place, "a finite number");
const bound = (value: unknown, place: string, absent: number) =>
  value === undefined ? absent : number(value, place);
const integers = (values: unknown, place: string, most: number) =>
  list(values, place).map((value) => integer(value, place, most));

function object(value: unknown, place: string): Fields {
  const holds = typeof value === "object" && value !== null && !Array.isArray(value);
  return checked(value, holds, place, "an object");
}

function integer(value: unknown, place: string, most = 2 ** 53): number {
  const holds = Number.isInteger(value) && (value as number) >= 0 && (value as number) <= most;
  return holds ? (value as number) : checked(value, false, place, `an integer from 0 to ${most}`);
}

export function parse(raw: unknown): PolicyDocument {
  const fields = object(typeof raw === "string" ? decode(raw) : raw, "the document");
  if (!integer(fields.format, "format") || (fields.format as number) > FORMAT) {
    throw new BadDocument(`format is ${fields.format}; this client reads 1 to ${FORMAT}: upgrade it`);
  }
  const arms = list(fields.arms, "arms").map((arm) => parseArm(object(arm, "an arm")));
  const names = new Set(arms.map((arm) => arm.name));
  if (!arms.length || arms.length > MAX_ARMS || names.size < arms.length) {
    throw new BadDocument(`arms must be 1 to ${MAX_ARMS} arms with distinct names`);
  }
  return {
    campaign: text(fields.campaign, "campaign"),
    version: integer(fields.version, "version"),
    paused: flag(fields.paused, "paused"),
    arms,
    groups: parseGroups(fields, arms.length),
    groupSalt: text(fields.group_salt ?? "", "group_salt"),
  };
}

function decode(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new BadDocument(`the document is not JSON: ${(error as Error).message}`);
  }
}

function parseArm(fields: Fields): Arm {
  const name = text(fields.name, "an arm's name");
  const parts = Object.entries(object(fields.parts ?? {}, "parts"));
  const cap = fields.frequency_cap;
  return {
    name,
    frequencyCap: cap === undefined ? undefined : integer(cap, "frequency_cap"),
    seenField: SEEN_PREFIX + name,
    parts: parts.length
      ? Object.freeze(Object.fromEntries(parts.map(([part, it]) => [part, text(it, "a part")])))
      : undefined,
    paused: flag(fields.paused, "an arm's paused"),
    starts: bound(fields.starts, "starts", -Infinity),
    ends: bound(fields.ends, "ends", Infinity),
    requires: Object.entries(object(fields.requires ?? {}, "requires")).map(parseCondition),
    minShare: integer(fields.min_share ?? 0, "min_share", MILLION),
    maxShare: integer(fields.max_share ?? MILLION, "max_share", MILLION),
    rate: fields.rate === undefined ? undefined : parseRate(object(fields.rate, "rate")),
  };
}

function parseCondition([field, rule]: [string, unknown]): Condition {
  const place = `requires.${field}`;
  const { values, min, max } = object(rule, place);
  const listed = values === undefined ? undefined : list(values, place);
  return {
    field,
    categories: listed && new Set(listed.map((value) => text(value, place))),
    min: bound(min, place, -Infinity),
    max: bound(max, place, Infinity),
  };
}

function parseRate({ mean, provisional, horizon }: Fields): Rate {
  return {
    mean: number(mean, "rate.mean"),
    provisional: flag(provisional, "rate.provisional"),
    horizon: horizon === undefined || horizon === null ? undefined : number(horizon, "rate.horizon"),
  };
}

function parseGroups(document: Fields, armCount: number): Group[] {
  const nothing = { rankings: new Map(), order: [], rates: Array(armCount).fill(undefined) };
  const group = (name: string | undefined, shares: number, fields: Fields): Group => ({
    name,
    ticketEnd: Math.floor((TICKETS * shares) / MILLION),
    explore: integer(fields.explore ?? document.explore ?? 0, "explore", MILLION),
    tree: parseNode(fields.tree, nothing, 0),
    scores: parseScores((fields.tree as Fields).scores, armCount),
  });
  let shares = 0;
  const groups = list(document.groups ?? [], "groups").map((listed) => {
    const fields = object(listed, "a group");
    shares += integer(fields.share, "a group's share", MILLION - shares);
    return group(text(fields.name, "a group's name"), shares, fields);
  });
  groups.push(group(groups.length ? "main" : undefined, MILLION, document));
  if (new Set(groups.map(({ name }) => name)).size < groups.length) {
    throw new BadDocument("groups must have distinct names, and none may be `main`");
  }
  return groups;
}

function inherit(fields: Fields, { rankings, order, rates }: Inheritance): Inheritance {
  const lastArm = rates.length - 1;
  if (fields.order !== undefined) {
    rankings = new Map();
    order = integers(fields.order, "order", lastArm);
  }
  if (fields.rankings !== undefined) {
    rankings = new Map(rankings);
    for (const [key, lists] of Object.entries(object(fields.rankings, "rankings"))) {
      const arm = integer(/^[0-9]+$/.test(key) ? Number(key) : key, "a key of rankings", lastArm);
      const own = list(lists, "rankings").map((ranking) => integers(ranking, "a ranking", lastArm));
      rankings.set(arm, checked(own, own.length > 0, `rankings.${key}`, "at least one ranking"));
    }
  }
  if (fields.rates !== undefined) {
    const own = list(fields.rates, "rates");
    checked(own, own.length === rates.length, "rates", "one entry for each arm");
    rates = rates.map((wider, arm) => (own[arm] === null ? wider : number(own[arm], "a rate")));
  }
  return { rankings, order, rates };
}

function parseNode(raw: unknown, above: Inheritance, depth: number): Leaf | Branch {
  const fields = object(raw, "a node of the tree");
  const inherited = inherit(fields, above);
  if (fields.weights !== undefined) {
    const weights = integers(fields.weights, "weights", TICKETS);
    const usable = weights.length === inherited.rates.length && weights.some(Boolean);
    return { ...inherited, weights: checked(weights, usable, "weights", "one for each arm, not all 0") };
  }
  if (depth === MAX_DEPTH) throw new BadDocument(`the tree is more than ${MAX_DEPTH} branches deep`);
  const children = list(fields.children, "children").map((c) => parseNode(c, inherited, depth + 1));
  return parseFork(fields, children);
}

function parseFork<Child>(fields: Fields, children: Child[]): Fork<Child> {
  const field = text(fields.field, "a node's field");
  const child = (index: unknown) => children[integer(index, "a child index", children.length - 1)];
  const fallback = child(fields.default);
  if (fields.edges === undefined) {
    const values = Object.entries(object(fields.values, "values"));
    const byCategory = new Map(values.map(([category, index]) => [category, child(index)]));
    return { field, byCategory, edges: [], children, fallback };
  }
  const edges = parseEdges(fields.edges, children.length);
  return { field, byCategory: undefined, edges, children, fallback };
}

const rising = (numbers: number[]) => numbers.every((it, at) => at === 0 || numbers[at - 1] < it);

function parseEdges(raw: unknown, bins: number): number[] {
  const edges = list(raw, "edges").map((edge) => number(edge, "an edge"));
  return checked(edges, rising(edges) && edges.length < bins, "edges", "rising, fewer than bins");
}

function parseScores(raw: unknown, armCount: number): Scores | undefined {
  if (raw === undefined) return undefined;
  const fields = object(raw, "scores");
  const arms = integers(fields.arms, "scores.arms", armCount - 1);
  const draws = integer(fields.draws, "scores.draws", MAX_DRAWS);
  const size = arms.length * draws;
  checked(arms, size > 0 && size <= MAX_SUMS && rising(arms), "scores.arms", "rising indexes");
  function row(listed: unknown, longest = size): number[] {
    const scores = integers(listed, "a row of scores", MAX_SCORE);
    const fits = scores.length === arms.length || scores.length === longest;
    return checked(scores, fits, "a row of scores", "one for each scored arm, or arm and draw");
  }
  const terms = list(fields.terms ?? [], "terms").map((listed) => {
    const term = object(listed, "a term");
    return parseFork(term, list(term.rows, "rows").map((it) => row(it)));
  });
  checked(terms.length, terms.length <= MAX_TERMS, "the number of terms", `at most ${MAX_TERMS}`);
  const scores = { arms, draws, base: row(fields.base), terms };
  if (fields.wear === undefined) return scores;
  const wear = object(fields.wear, "wear");
  const rows = list(wear.rows, "wear.rows").map((it) => row(it, arms.length));
  return { ...scores, wear: { edges: parseEdges(wear.edges, rows.length), rows } };
}
