// node choose.mjs POLICY REQUESTS: prints the seconds that each thing takes, as JSON.
import { readFileSync } from "node:fs";
import { Client } from "../../clients/js/dist/index.js";

const [policy, text] = process.argv.slice(2).map((path) => readFileSync(path, "utf8"));
const offers = JSON.parse(text);
const plain = offers.map(({ id, context }) => ({ id, context }));
const load = () => Client.fromDocuments([policy]);

function quickest(repeats, prepare, work) {
  const times = Array.from({ length: repeats }, () => {
    const prepared = prepare();
    const start = performance.now();
    work(prepared);
    return performance.now() - start;
  });
  return Math.min(...times) / 1000;
}

function chooseAll(client, requests) {
  let total = 0;
  for (const request of requests) total += client.choose("bench", request).propensity;
  if (!(total > 0)) throw new Error("nothing was chosen");
}

const warm = load();
console.log(
  JSON.stringify({
    choose: quickest(30, () => warm, (client) => chooseAll(client, plain)) / plain.length,
    "choose, with candidates": quickest(9, load, (client) => chooseAll(client, offers)) / offers.length,
    load: quickest(5, () => null, () => load().choose("bench", { id: "1" })),
  }),
);
