/** There is no policy, eligible arm or rate for this request. The message says why. */
export class NoChoice extends Error {
  override name = "NoChoice";
}

/** A policy document is corrupt, in a newer format, or older than the one in use. */
export class BadDocument extends Error {
  override name = "BadDocument";
}

/** The policies could not be loaded. */
export class Unavailable extends Error {
  override name = "Unavailable";
}
