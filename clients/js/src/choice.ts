import { type Context, exposure, recordable } from "./values.js";

export type Slice = "explore" | "policy" | "control" | "fallback";

export interface Impression {
  id: string;
  ts: number;
  campaign: string;
  arm: string;
  context: Context;
  propensity: number;
  slice: Slice;
  version?: number;
  group?: string;
  candidates?: readonly string[];
  user?: string;
}

/** A request, with its names as text and its own copy of the context. */
export interface Asked {
  campaign: string;
  id: string;
  context: Context;
  user?: string;
  ts?: number;
}

export class Choice {
  constructor(
    private readonly asked: Asked,
    readonly arm: string,
    readonly propensity: number,
    readonly slice: Slice,
    readonly version?: number,
    readonly group?: string,
    /** The eligible ones. */
    readonly candidates?: readonly string[],
    /** Of an arm that is a combination. */
    readonly parts?: Readonly<Record<string, string>>,
  ) {}

  /** The event to send when the ad is shown. Its time is `ts`, the request's, or else now. */
  impression(ts: number = this.asked.ts ?? Date.now()): Impression {
    const { asked, parts: _, ...drawn } = this;
    const context = { ...recordable(asked.context), ...exposure(asked.context, this.arm) };
    const event = { ...asked, ts, context, ...drawn };
    const present = Object.entries(event).filter(([, value]) => value !== undefined);
    return Object.fromEntries(present) as unknown as Impression;
  }
}
