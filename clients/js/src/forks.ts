// Follows a request through a tree, or adds up its scores.

import type { Arm, Fork, Group, Leaf, Scores } from "./document.js";
import { asCategory, asNumber, type Context } from "./values.js";

function binOf(edges: number[], number: number): number {
  let bin = 0;
  while (bin < edges.length && edges[bin] <= number) bin++;
  return bin;
}

function childOf<Child>(fork: Fork<Child>, context: Context): Child {
  const value = context[fork.field];
  if (fork.byCategory) return fork.byCategory.get(asCategory(value)) ?? fork.fallback;
  const number = asNumber(value);
  return number === undefined ? fork.fallback : fork.children[binOf(fork.edges, number)];
}

export function leafOf(group: Group, context: Context): Leaf {
  let node = group.tree;
  while ("field" in node) node = childOf(node, context);
  return node;
}

export const timesSeen = (arm: Arm, context: Context) => asNumber(context[arm.seenField]) ?? 0;

/** A leaf whose weights are the draws won. Undefined if no eligible arm has scores. */
export function scoredLeaf(
  scores: Scores,
  arms: Arm[],
  eligible: number[],
  context: Context,
): Leaf | undefined {
  const { draws, wear } = scores;
  const open = new Set(eligible);
  const rows = [scores.base, ...scores.terms.map((term) => childOf(term, context))];
  const entrants: { arm: number; sums: number[]; total: number }[] = [];
  scores.arms.forEach((arm, at) => {
    if (!open.has(arm)) return;
    let common = wear ? wear.rows[binOf(wear.edges, timesSeen(arms[arm], context))][at] : 0;
    const sums = Array<number>(draws).fill(0);
    for (const row of rows) {
      if (row.length === scores.arms.length) common += row[at];
      else for (let draw = 0; draw < draws; draw++) sums[draw] += row[draw * scores.arms.length + at];
    }
    let total = 0;
    for (let draw = 0; draw < draws; draw++) total += sums[draw] += common;
    entrants.push({ arm, sums, total });
  });
  if (!entrants.length) return undefined;
  const weights = arms.map(() => 0);
  for (let draw = 0; draw < draws; draw++) {
    const best = entrants.reduce((most, { sums }) => Math.max(most, sums[draw]), 0);
    for (const { arm, sums } of entrants) if (sums[draw] === best) weights[arm]++;
  }
  const order = entrants.sort((a, b) => b.total - a.total).map(({ arm }) => arm);
  return { weights, order, rankings: new Map(), rates: [] };
}
