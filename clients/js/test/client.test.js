import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client, NoChoice, Unavailable } from "banditstream";

const serving = (arm, version) => ({
  format: 1,
  campaign: "spring",
  version,
  arms: [{ name: arm }],
  tree: { weights: [1] },
});

async function gateway(t) {
  const state = { status: 200, policies: [serving("red", 2)], waits: 0 };
  const server = createServer((request, response) => {
    const unchanged = request.url.includes("since=") ? state.unchanged : undefined;
    const body = JSON.stringify({ policies: state.policies, unchanged });
    const etag = `"${Buffer.from(body).toString("hex")}"`;
    state.waits += request.url.includes("wait=");
    if (request.headers.authorization !== "Bearer key") response.writeHead(401).end();
    else if (state.status !== 200) response.writeHead(state.status).end();
    else if (request.headers["if-none-match"] === etag) response.writeHead(304).end();
    else response.writeHead(200, { ETag: etag }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return [state, `http://127.0.0.1:${server.address().port}`];
}

test("the last good policy outlasts outages and bad documents", async (t) => {
  const [state, url] = await gateway(t);
  const client = await Client.fromHttp(url, { token: "key", background: false });
  for (const [change, problem] of [
    [{ status: 503 }, /503/],
    [{ status: 200, policies: [serving("blue", 1)] }, /older/],
    [{ policies: [{ ...serving("blue", 3), format: 3 }] }, /format/],
    [{ policies: ["{"] }, /not JSON/],
  ]) {
    Object.assign(state, change);
    await client.refresh();
    assert.equal(client.choose("spring", { id: 1 }).arm, "red");
    assert.match(client.health("spring").problem, problem);
  }
  state.policies = [];
  await client.refresh();
  assert.equal(client.health().problem, undefined);
  assert.throws(() => client.choose("spring", { id: 1 }), NoChoice);
});

test("unchanged campaigns are kept", async (t) => {
  const [state, url] = await gateway(t);
  const client = await Client.fromHttp(url, { token: "key", background: false });
  state.policies = [{ ...serving("blue", 1), campaign: "autumn" }];
  state.unchanged = ["spring"];
  await client.refresh();
  assert.equal(client.choose("spring", { id: 1 }).arm, "red");
  assert.equal(client.choose("autumn", { id: 1 }).arm, "blue");
});

test("changes arrive in the background", { timeout: 10_000 }, async (t) => {
  const [state, url] = await gateway(t);
  const client = await Client.fromHttp(url, { token: "key" });
  t.after(() => client.close());
  state.policies = [serving("blue", 3)];
  while (client.choose("spring", { id: 1 }).arm !== "blue") await sleep(10, 0, { signal: t.signal });
  assert.ok(state.waits > 0);
});

test("a first load that fails is an error", async (t) => {
  const [, url] = await gateway(t);
  await assert.rejects(Client.fromHttp(url, { token: "wrong" }), Unavailable);
});

test("impressions hold what the engine reads", () => {
  const client = Client.fromDocuments([serving("red", 2)]);
  const request = { id: 7n, ts: 5, context: { site: 3n, score: NaN }, default: "house" };
  const shared = { id: "7", ts: 5, context: { site: "3" }, propensity: 1 };
  assert.deepEqual(client.choose("spring", request).impression(), {
    ...shared,
    ...{ campaign: "spring", arm: "red", slice: "policy", version: 2, candidates: ["red"] },
  });
  assert.deepEqual(client.choose("autumn", request).impression(), {
    ...shared,
    ...{ campaign: "autumn", arm: "house", slice: "fallback" },
  });
});
