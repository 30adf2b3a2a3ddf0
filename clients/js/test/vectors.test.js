import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { BadDocument, Client, NoChoice } from "banditstream";

const path = process.env.VECTORS ?? new URL("../../vectors.json", import.meta.url);
const vectors = JSON.parse(readFileSync(path, "utf8"));

test("every draw matches its vector", () => {
  const client = Client.fromDocuments(vectors.documents);
  assert.ok(vectors.draws.length);
  for (const { campaign, request, expect } of vectors.draws) {
    if (expect === null) {
      assert.throws(() => client.choose(campaign, request), NoChoice);
      continue;
    }
    const { arm, propensity, slice, group = null, candidates } = client.choose(campaign, request);
    const byArm = client.probabilities(campaign, request);
    const tickets = candidates.map((name) => byArm[name] * 2 ** 32);
    assert.deepEqual({ arm, propensity, slice, group, candidates, tickets }, expect);
  }
});

test("every rate matches its vector", () => {
  const client = Client.fromDocuments(vectors.documents);
  for (const { campaign, arm, context, expect } of vectors.rates) {
    if (expect === null) {
      assert.throws(() => client.rate(campaign, arm, context), NoChoice);
    } else {
      const { horizon = null, ...rate } = client.rate(campaign, arm, context);
      assert.deepEqual({ ...rate, horizon }, expect);
    }
  }
});

test("every bad document is refused", () => {
  for (const { why, document } of vectors.refused) {
    assert.throws(() => Client.fromDocuments([document]), BadDocument, why);
  }
});
