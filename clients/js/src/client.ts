// The client: chooses arms from the policies that it holds, with no I/O.

import { Choice } from "./choice.js";
import { parse, type Rate, TICKETS } from "./document.js";
import { BadDocument, NoChoice } from "./errors.js";
import { Gateway, type HttpOptions, type Policies } from "./gateway.js";
import { Policy } from "./policy.js";
import { asName, asUser, type Context, type Name, type Seen, withSeen } from "./values.js";

const WAIT_SECONDS = 20;
// A cache in front of the gateway may answer at once; don't spin on it.
const PAUSE_MS = 200;
const RETRY_MS = 1000;

export interface Request {
  id?: Name;
  context?: Context;
  /** By default, all arms. */
  candidates?: readonly Name[];
  user?: Name;
  /** Epoch milliseconds; by default, now. */
  ts?: number;
  /** How often this user has seen each arm. */
  seen?: Seen;
}

export interface ChooseRequest extends Request {
  id: Name;
  /** Served in the slice `fallback` in place of throwing NoChoice. */
  default?: Name;
}

/** `age` is the seconds since the policy was last known to be current; `problem` says why. */
export interface Health {
  version?: number;
  age: number;
  problem?: string;
}

export class Client {
  #policies = new Map<string, Policy>();
  /** Under undefined, a document that named no campaign. */
  #refusals = new Map<string | undefined, { reason: string; since: number }>();
  #confirmedAt = -Infinity;
  #outage?: string;
  #gateway?: Gateway;
  #timer?: ReturnType<typeof setTimeout>;

  /** Holds these documents, as JSON or decoded, until `update` brings others. */
  static fromDocuments(documents: Iterable<unknown>): Client {
    const client = new Client();
    for (const document of documents) client.update(document);
    return client;
  }

  /** Follows the gateway whose root is `url`. Rejects with Unavailable if the first load fails. */
  static async fromHttp(url: string, options: HttpOptions = {}): Promise<Client> {
    const client = new Client();
    client.#gateway = new Gateway(url, options);
    await client.#load(0);
    if (options.background ?? true) client.#follow();
    return client;
  }

  /** Takes a document, or throws BadDocument and keeps the one in use. */
  update(raw: unknown): void {
    const document = parse(raw);
    const held = this.#policies.get(document.campaign)?.document.version ?? 0;
    if (document.version < held) {
      throw new BadDocument(`version ${document.version} is older than ${held}, which is in use`);
    }
    this.#policies.set(document.campaign, new Policy(document));
    this.#confirmedAt = Date.now();
  }

  /** Asks the gateway once. A failure shows in `health`, and the last policies keep serving. */
  async refresh(waitSeconds = 0): Promise<void> {
    await this.#load(waitSeconds).catch((error: Error) => (this.#outage = error.message));
  }

  /** Draws an arm. The same policy, id and candidates always give the same one. */
  choose(campaign: Name, request: ChooseRequest): Choice {
    const asked = {
      campaign: asName(campaign, "campaign"),
      id: asName(request.id, "id"),
      context: withSeen(request.context, request.seen),
      user: asUser(request.user),
      ts: request.ts,
    };
    try {
      const policy = this.#policy(asked.campaign);
      const group = policy.groupOf(asked.user ?? asked.id);
      const { arms, tickets, exploreEach } = policy.lottery(
        group,
        asked.context,
        request.candidates,
        asked.ts,
      );
      const ticket = policy.ticket(asked.id);
      let rest = ticket - arms.length * exploreEach;
      const slice = group.name === "control" ? "control" : rest < 0 ? "explore" : "policy";
      let seat = rest < 0 ? Math.floor(ticket / exploreEach) : -1;
      while (rest >= 0) rest -= tickets[++seat] - exploreEach;
      const { version } = policy.document;
      const [arm, chance] = [arms[seat], tickets[seat] / TICKETS];
      return new Choice(asked, arm, chance, slice, version, group.name, arms, policy.parts(arm));
    } catch (error) {
      if (!(error instanceof NoChoice) || request.default === undefined) throw error;
      return new Choice(asked, asName(request.default, "default"), 1, "fallback");
    }
  }

  /** Each eligible arm's propensity, given `group`, else that of `user` or `id`, else `main`. */
  probabilities(campaign: Name, request: Request & { group?: string } = {}): Record<string, number> {
    const { id, user, context, candidates, ts, seen } = request;
    const policy = this.#policy(asName(campaign, "campaign"));
    const group =
      request.group === undefined
        ? policy.groupOf(asUser(user) ?? (id === undefined ? undefined : asName(id, "id")))
        : policy.groupNamed(request.group);
    const { arms, tickets } = policy.lottery(group, withSeen(context, seen), candidates, ts);
    return Object.fromEntries(arms.map((arm, seat) => [arm, tickets[seat] / TICKETS]));
  }

  /** The arm's expected goal per impression in this context. Throws NoChoice if unknown. */
  rate(campaign: Name, arm: Name, context: Context = {}): Rate {
    return this.#policy(asName(campaign, "campaign")).rate(asName(arm, "arm"), context);
  }

  /** How fresh one campaign's policy is, or the stalest of them all. */
  health(campaign?: string): Health {
    const refusals = [...this.#refusals]
      .filter(([name]) => campaign === undefined || name === undefined || name === campaign)
      .map(([, refusal]) => refusal);
    const currentAt = Math.min(this.#confirmedAt, ...refusals.map(({ since }) => since));
    return {
      version: campaign === undefined ? undefined : this.#policies.get(campaign)?.document.version,
      age: (Date.now() - currentAt) / 1000,
      problem: this.#outage ?? refusals[0]?.reason,
    };
  }

  /** Stops refreshing, which lets Node exit. The policies already held keep serving. */
  close(): void {
    clearTimeout(this.#timer);
    this.#gateway?.hangUp();
    this.#gateway = undefined;
  }

  #policy(campaign: string): Policy {
    const policy = this.#policies.get(campaign);
    if (policy) return policy;
    const cause = this.health(campaign).problem ?? "apply it, and run a worker";
    throw new NoChoice(`no policy for campaign "${campaign}": ${cause}`);
  }

  #follow(): void {
    if (!this.#gateway) return;
    const pause = this.#outage ? RETRY_MS * (0.5 + Math.random() / 2) : PAUSE_MS;
    // Only a healthy client waits, so that the end of an outage shows at once.
    const poll = () => this.refresh(this.#outage ? 0 : WAIT_SECONDS).then(() => this.#follow());
    this.#timer = setTimeout(poll, pause);
  }

  async #load(waitSeconds: number): Promise<void> {
    if (!this.#gateway) return;
    const policies = await this.#gateway.poll(waitSeconds, !this.#refusals.size);
    if (policies) this.#replaceAll(policies);
    this.#confirmedAt = Date.now();
    this.#outage = undefined;
  }

  #replaceAll({ documents, unchanged }: Policies): void {
    const earlier = this.#refusals;
    const present = new Set<string | undefined>(unchanged);
    this.#refusals = new Map();
    for (const raw of documents) {
      const named = (raw as { campaign?: unknown } | null)?.campaign;
      const campaign = typeof named === "string" ? named : undefined;
      present.add(campaign);
      try {
        this.update(raw);
      } catch (error) {
        const reason = `refused a document for "${campaign ?? "?"}": ${(error as Error).message}`;
        this.#refusals.set(campaign, { reason, since: earlier.get(campaign)?.since ?? Date.now() });
      }
    }
    // A document that cannot even be named may be that of a campaign which seems absent.
    if (!present.has(undefined)) {
      this.#policies = new Map([...this.#policies].filter(([campaign]) => present.has(campaign)));
    }
  }
}
