// Fetches policies from the engine's HTTP gateway.

import { Unavailable } from "./errors.js";
import { asName, type Name } from "./values.js";

export interface HttpOptions {
  token?: string;
  /** By default, all. */
  campaigns?: readonly Name[];
  /** How long an answer may take; 10,000 by default. */
  timeoutMs?: number;
  /** False where nothing may run between requests, as at the edge: call `refresh` yourself. */
  background?: boolean;
}

/** The documents of all campaigns but the unchanged. */
export interface Policies {
  documents: unknown[];
  unchanged: string[];
}

export class Gateway {
  readonly #url: URL;
  readonly #options: HttpOptions;
  readonly #inFlight = new Set<AbortController>();
  #etag: string | null = null;

  constructor(root: string, options: HttpOptions) {
    this.#url = new URL(`${root.replace(/\/+$/, "")}/v1/policies`, globalThis.location?.href);
    // `fetch` would quote either secret in its error.
    if (this.#url.username) throw new TypeError("give a token, not a login in the URL");
    if (/[^ -~]/.test(options.token ?? "")) throw new TypeError("token must be printable ASCII");
    for (const campaign of options.campaigns ?? []) {
      this.#url.searchParams.append("campaign", asName(campaign, "campaign"));
    }
    this.#options = options;
  }

  /** Undefined if none changes within `waitSeconds`. `holdsAll` is true if none was refused. */
  async poll(waitSeconds: number, holdsAll: boolean): Promise<Policies | undefined> {
    const { token, timeoutMs = 10_000 } = this.#options;
    const url = new URL(this.#url);
    const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
    if (this.#etag) headers.set("If-None-Match", this.#etag);
    if (this.#etag && waitSeconds) url.searchParams.set("wait", String(waitSeconds));
    const since = holdsAll && this.#etag;
    if (since) url.searchParams.set("since", since);
    const request = new AbortController();
    const timer = setTimeout(() => request.abort(), timeoutMs + 1000 * waitSeconds);
    this.#inFlight.add(request);
    try {
      const answer = await fetch(url, { headers, signal: request.signal });
      const body = await answer.text();
      if (answer.status === 304) return undefined;
      if (answer.status !== 200) throw new Error(`the gateway answered ${answer.status}`);
      const { policies, unchanged = [] } = JSON.parse(body);
      if (![policies, unchanged].every(Array.isArray)) {
        throw new Error("the answer has no list of policies");
      }
      // Another poll was answered meanwhile, so what this one leaves out may not be held.
      if (unchanged.length && since !== this.#etag) return this.poll(0, false);
      this.#etag = answer.headers.get("ETag");
      return { documents: policies, unchanged };
    } catch (cause) {
      const reason = request.signal.aborted ? "no answer in time" : (cause as Error).message;
      throw new Unavailable(`${this.#url.origin}: ${reason}`, { cause });
    } finally {
      clearTimeout(timer);
      this.#inFlight.delete(request);
    }
  }

  hangUp(): void {
    for (const request of this.#inFlight) request.abort();
  }
}
