// One version of one campaign's policy: finds the lottery that a request enters.

import type { Arm, Condition, Group, Leaf, PolicyDocument, Rate } from "./document.js";
import { NoChoice } from "./errors.js";
import { leafOf, scoredLeaf, timesSeen } from "./forks.js";
import { hash, saltedSeed } from "./hashing.js";
import { type Shares, shareOut } from "./tickets.js";
import { asCategory, asName, asNumber, type Context, type Name } from "./values.js";

const MAX_CACHE_ENTRIES = 20_000;
const MAX_CACHED_NAMES = 500_000;

export interface Lottery extends Shares {
  arms: readonly string[];
}

/** The eligible arms of a request, and a key that stands for them. */
interface Entrants {
  eligible: number[];
  key: number | string;
}

function holds({ field, categories, min, max }: Condition, context: Context): boolean {
  if (categories) return categories.has(asCategory(context[field]));
  const number = asNumber(context[field]);
  return number !== undefined && min <= number && number <= max;
}

/** Why this arm is not eligible for a request, or undefined if it is. */
function obstacle(arm: Arm, context: Context, ts: number): string | undefined {
  if (arm.paused) return "is paused";
  if (arm.maxShare === 0) return "has a maximum share of 0";
  if (ts < arm.starts) return "has not started";
  if (ts >= arm.ends) return "has ended";
  if (arm.frequencyCap !== undefined && timesSeen(arm, context) >= arm.frequencyCap) {
    return "has reached its frequency cap";
  }
  for (const condition of arm.requires) {
    if (!holds(condition, context)) return `requires another ${condition.field}`;
  }
  return undefined;
}

export class Policy {
  readonly #armSeed: number;
  readonly #groupSeed: number;
  readonly #main: Group;
  readonly #indexes: Map<string, number>;
  readonly #scheduled: boolean;
  readonly #conditional: boolean;
  #usualEntrants?: Entrants;
  readonly #lotteries = new Map<Leaf, Map<number | string, Lottery>>();
  #cached = 0;

  constructor(readonly document: PolicyDocument) {
    const { campaign, groupSalt, groups, arms } = document;
    this.#armSeed = saltedSeed(campaign, "arm");
    this.#groupSeed = saltedSeed(campaign, `group:${groupSalt}`);
    this.#main = groups[groups.length - 1];
    this.#indexes = new Map(arms.map((arm, index) => [arm.name, index]));
    this.#scheduled = arms.some((arm) => arm.starts > -Infinity || arm.ends < Infinity);
    this.#conditional =
      this.#scheduled || arms.some((arm) => arm.requires.length || arm.frequencyCap !== undefined);
  }

  ticket(id: string): number {
    return hash(this.#armSeed, id);
  }

  groupOf(userOrId: string | undefined): Group {
    if (this.#main.name === undefined || userOrId === undefined) return this.#main;
    const ticket = hash(this.#groupSeed, userOrId);
    return this.document.groups.find((group) => ticket < group.ticketEnd)!;
  }

  groupNamed(name: string): Group {
    const group = this.document.groups.find((each) => (each.name ?? "main") === name);
    if (!group) throw this.#refusal(`has no group "${name}"`);
    return group;
  }

  lottery(group: Group, context: Context, candidates?: readonly Name[], ts?: number): Lottery {
    const { arms, paused } = this.document;
    if (paused) throw this.#refusal("is paused");
    const { eligible, key } =
      candidates || this.#conditional
        ? this.#entrants(context, candidates, ts)
        : (this.#usualEntrants ??= this.#entrants(context));
    const scored = group.scores && scoredLeaf(group.scores, arms, eligible, context);
    if (scored) return this.#enter(scored, eligible, group);
    const leaf = leafOf(group, context);
    return this.#lotteries.get(leaf)?.get(key) ?? this.#remember(leaf, key, eligible, group);
  }

  #entrants(context: Context, candidates?: readonly Name[], ts?: number): Entrants {
    const { arms } = this.document;
    const offered = candidates && this.#offered(candidates);
    // Reading the clock costs as much as the rest of a choice.
    const moment = ts ?? (this.#scheduled ? Date.now() : 0);
    const eligible: number[] = [];
    let bits = 0;
    for (let index = 0; index < arms.length; index++) {
      const isEligible = (!offered || offered[index]) && !obstacle(arms[index], context, moment);
      if (isEligible) eligible.push(index);
      bits = 2 * bits + (isEligible ? 1 : 0);
    }
    if (!eligible.length) {
      const causes = arms
        .filter((_, index) => !offered || offered[index])
        .map((arm) => `"${arm.name}" ${obstacle(arm, context, moment)}`);
      const why = causes.slice(0, 5).join(", ") || "none of the candidates is an arm";
      throw this.#refusal(`has no eligible arm: ${why}`);
    }
    return { eligible, key: arms.length <= 53 ? bits : String.fromCharCode(...eligible) };
  }

  rate(arm: string, context: Context): Rate {
    const index = this.#indexes.get(arm);
    const overall = index === undefined ? undefined : this.document.arms[index].rate;
    if (!overall) throw this.#refusal(`has no rate for "${arm}"`);
    return { ...overall, mean: leafOf(this.#main, context).rates[index!] ?? overall.mean };
  }

  parts(arm: string): Arm["parts"] {
    return this.document.arms[this.#indexes.get(arm)!].parts;
  }

  #offered(candidates: readonly Name[]): boolean[] {
    if (!Array.isArray(candidates)) throw new TypeError("candidates must be an array");
    const offered = new Array<boolean>(this.#indexes.size);
    for (const name of candidates) {
      const index = this.#indexes.get(typeof name === "string" ? name : asName(name, "a candidate"));
      if (index !== undefined) offered[index] = true;
    }
    return offered;
  }

  #remember(leaf: Leaf, key: number | string, eligible: number[], group: Group): Lottery {
    const { arms } = this.document;
    if (++this.#cached > Math.min(MAX_CACHE_ENTRIES, MAX_CACHED_NAMES / arms.length)) {
      this.#lotteries.clear();
      this.#cached = 1;
    }
    const lottery = this.#enter(leaf, eligible, group);
    this.#lotteries.set(leaf, (this.#lotteries.get(leaf) ?? new Map()).set(key, lottery));
    return lottery;
  }

  #enter(leaf: Leaf, eligible: number[], group: Group): Lottery {
    const { arms } = this.document;
    const { exploreEach, tickets } = shareOut(arms, eligible, leaf, group.explore);
    return { exploreEach, tickets, arms: Object.freeze(eligible.map((i) => arms[i].name)) };
  }

  #refusal(reason: string): NoChoice {
    return new NoChoice(`campaign "${this.document.campaign}" ${reason}`);
  }
}
