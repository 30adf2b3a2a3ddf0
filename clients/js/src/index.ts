export { Choice, type Impression, type Slice } from "./choice.js";
export { type ChooseRequest, Client, type Health, type Request } from "./client.js";
export type { Rate } from "./document.js";
export { BadDocument, NoChoice, Unavailable } from "./errors.js";
export type { HttpOptions } from "./gateway.js";
export type { Context, Name, Seen } from "./values.js";
