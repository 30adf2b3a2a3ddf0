// Shares out the 2**32 tickets of a draw: steps 4 to 8 of docs/policy-document.md.

import { type Arm, type Leaf, MILLION, TICKETS } from "./document.js";

export interface Shares {
  exploreEach: number;
  /** For each eligible arm, explore tickets included. */
  tickets: number[];
}

const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

function split(total: number, weights: number[]): number[] {
  const scale = Math.ceil(sum(weights) / 2 ** 20);
  const scaled = weights.map((weight) => Math.ceil(weight / scale));
  const whole = sum(scaled);
  let running = 0;
  let given = 0;
  return scaled.map((weight) => {
    running += weight;
    const part = Math.floor((total * running) / whole) - given;
    given += part;
    return part;
  });
}

const evenly = (total: number, count: number) => split(total, Array(count).fill(1));

function exploreTickets(explore: number, least: number[], caps: number[]): number {
  const fits = (each: number) => sum(least.map((floor) => Math.max(floor, each))) <= TICKETS;
  let high = Math.min(Math.ceil((TICKETS * explore) / (MILLION * caps.length)), ...caps);
  let low = fits(high) ? high : 0;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (fits(middle)) low = middle;
    else high = middle - 1;
  }
  return low;
}

export function shareOut(arms: Arm[], eligible: number[], leaf: Leaf, explore: number): Shares {
  let caps = eligible.map((arm) => Math.floor((TICKETS * arms[arm].maxShare) / MILLION));
  if (sum(caps) < TICKETS) caps = split(TICKETS, caps);
  let least = eligible.map((arm, seat) =>
    Math.min(caps[seat], Math.ceil((TICKETS * arms[arm].minShare) / MILLION)),
  );
  if (sum(least) > TICKETS) least = split(TICKETS, least);
  const exploreEach = exploreTickets(explore, least, caps);
  least = least.map((floor) => Math.max(floor, exploreEach));

  // A seat is an arm's place among the eligible ones.
  const seats = new Map(eligible.map((arm, seat) => [arm, seat]));
  let tickets = eligible.map(() => exploreEach);

  function handDown(giver: number, amount: number, takers: Map<number, number>): void {
    const takes = (arm: number) => takers.has(arm);
    const rankings = leaf.rankings.get(giver) ?? [[]];
    evenly(amount, rankings.length).forEach((part, index) => {
      const heir = rankings[index].find(takes) ?? leaf.order.find(takes);
      const heirs = heir === undefined ? [...takers.values()] : [takers.get(heir)!];
      evenly(part, heirs.length).forEach((portion, at) => (tickets[heirs[at]] += portion));
    });
  }

  split(TICKETS - eligible.length * exploreEach, leaf.weights).forEach((part, arm) => {
    const seat = seats.get(arm);
    if (seat !== undefined) tickets[seat] += part;
    else if (part) handDown(arm, part, seats);
  });

  if (tickets.some((held, seat) => held < least[seat])) {
    const surplus = tickets.map((held, seat) => Math.max(0, held - least[seat]));
    tickets = split(TICKETS - sum(least), surplus).map((extra, seat) => least[seat] + extra);
  }
  // An arm at its cap takes no more, so each round settles one arm for good.
  for (let over; (over = tickets.findIndex((held, seat) => held > caps[seat])) >= 0; ) {
    const excess = tickets[over] - caps[over];
    tickets[over] = caps[over];
    const takers = [...seats].filter(([, seat]) => tickets[seat] < caps[seat]);
    handDown(eligible[over], excess, new Map(takers));
  }
  return { exploreEach, tickets };
}
