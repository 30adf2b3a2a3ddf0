// Shares out the 2**32 tickets of a draw: steps 4 to 8 of docs/policy-document.md.

import { type Arm, type Leaf, MILLION, TICKETS } from "./document.js";

export interface Shares {
  exploreEach: number;
  /** For each eligible arm, explore tickets included. */
  tickets: number[];
}

const NO_RANKINGS = [[]];

const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

function split(total: number, weights: number[]): number[] {
  const scale = Math.ceil(sum(weights) / 2 ** 20);
  const scaled = scale > 1 ? weights.map((weight) => Math.ceil(weight / scale)) : weights;
  const whole = sum(scaled);
  const parts: number[] = [];
  for (let at = 0, running = 0, given = 0; at < scaled.length; at++) {
    running += scaled[at];
    parts.push(Math.floor((total * running) / whole) - given);
    given += parts[at];
  }
  return parts;
}

/** What `split` gives at this place for `count` even weights. */
const evenPart = (total: number, count: number, at: number) =>
  Math.floor((total * (at + 1)) / count) - Math.floor((total * at) / count);

/** A seat is an arm's place in `tickets`. `seats` has it by arm, for those that may take more. */
type Seats = (number | undefined)[];

function firstSeat(ranking: readonly number[], seats: Seats): number | undefined {
  for (const arm of ranking) if (seats[arm] !== undefined) return seats[arm];
  return undefined;
}

function handDown(giver: number, amount: number, leaf: Leaf, tickets: number[], seats: Seats) {
  const rankings = leaf.rankings.get(giver) ?? NO_RANKINGS;
  for (let index = 0; index < rankings.length; index++) {
    const part = evenPart(amount, rankings.length, index);
    const heir = firstSeat(rankings[index], seats) ?? firstSeat(leaf.order, seats);
    if (heir !== undefined) {
      tickets[heir] += part;
    } else {
      const heirs = seats.filter((seat) => seat !== undefined);
      heirs.forEach((seat, at) => (tickets[seat] += evenPart(part, heirs.length, at)));
    }
  }
}

function deal(eligible: number[], seats: Seats, leaf: Leaf, exploreEach: number): number[] {
  const parts = split(TICKETS - eligible.length * exploreEach, leaf.weights);
  const tickets = eligible.map((arm) => exploreEach + parts[arm]);
  for (let arm = 0; arm < parts.length; arm++) {
    if (parts[arm] && seats[arm] === undefined) handDown(arm, parts[arm], leaf, tickets, seats);
  }
  return tickets;
}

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
  const count = eligible.length;
  const seats: Seats = new Array(arms.length);
  for (let seat = 0; seat < count; seat++) seats[eligible[seat]] = seat;
  if (eligible.every((arm) => !arms[arm].minShare && arms[arm].maxShare === MILLION)) {
    const wanted = Math.ceil((TICKETS * explore) / (MILLION * count));
    const exploreEach = Math.min(wanted, Math.floor(TICKETS / count));
    return { exploreEach, tickets: deal(eligible, seats, leaf, exploreEach) };
  }

  let caps = eligible.map((arm) => Math.floor((TICKETS * arms[arm].maxShare) / MILLION));
  if (sum(caps) < TICKETS) caps = split(TICKETS, caps);
  let least = eligible.map((arm, seat) =>
    Math.min(caps[seat], Math.ceil((TICKETS * arms[arm].minShare) / MILLION)),
  );
  if (sum(least) > TICKETS) least = split(TICKETS, least);
  const exploreEach = exploreTickets(explore, least, caps);
  least = least.map((floor) => Math.max(floor, exploreEach));
  let tickets = deal(eligible, seats, leaf, exploreEach);
  if (tickets.some((held, seat) => held < least[seat])) {
    const surplus = tickets.map((held, seat) => Math.max(0, held - least[seat]));
    tickets = split(TICKETS - sum(least), surplus).map((extra, seat) => least[seat] + extra);
  }
  // An arm at its cap takes no more, so each round settles one arm for good.
  for (let over; (over = tickets.findIndex((held, seat) => held > caps[seat])) >= 0; ) {
    const excess = tickets[over] - caps[over];
    tickets[over] = caps[over];
    const takers = seats.map((seat) => (tickets[seat!] < caps[seat!] ? seat : undefined));
    handDown(eligible[over], excess, leaf, tickets, takers);
  }
  return { exploreEach, tickets };
}
