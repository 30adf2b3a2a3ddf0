// Draws and reports until its input closes, and prints a line for each batch that was stored.
import { setTimeout as sleep } from "node:timers/promises";

const [library, url] = process.argv.slice(2);
const { Client } = await import(library);
const client = await Client.fromHttp(url);
const clickEvery = { red: 3, blue: 11, green: 47 };

let closed = false;
process.stdin.on("end", () => (closed = true)).resume();
let [impressions, clicks, drawn] = [[], [], 0];
while (!closed || impressions.length) {
  for (const end = drawn + 20; drawn < end; drawn++) {
    const shown = client.choose("spring", { id: `js-${drawn}` }).impression();
    impressions.push(shown);
    if (drawn % clickEvery[shown.arm] === 0) clicks.push({ id: shown.id, ts: shown.ts });
  }
  const body = JSON.stringify({ impressions, clicks });
  const answer = await fetch(`${url}/v1/events`, { method: "POST", body }).catch(() => null);
  await answer?.body.cancel();
  if (answer?.ok) {
    console.log(body);
    [impressions, clicks] = [[], []];
  }
  await sleep(100);
}
client.close();
