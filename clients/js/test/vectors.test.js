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

test("a choice tells its parts, and an impression its exposure", () => {
  const arms = [{ name: "a", frequency_cap: 3 }, { name: "b", parts: { image: "sea" } }];
  const document = { format: 2, campaign: "c", version: 1, arms, tree: { weights: [1, 1] } };
  const choice = Client.fromDocuments([document]).choose("c", { id: 1, seen: { a: 3, b: 2 } });
  const { context, parts } = choice.impression();
  assert.deepEqual([choice.parts, parts], [{ image: "sea" }, undefined]);
  assert.deepEqual(context, { "$seen:a": 3, "$seen:b": 2, $seen: 2, $seen_any: 5 });
});
