// node example.js http://localhost:8080 spring
import { Client } from "banditstream";

const [url, campaign] = process.argv.slice(2);
const client = await Client.fromHttp(url, { token: process.env.BANDITSTREAM_TOKEN });

const choice = client.choose(campaign, { id: "req-1", context: { device: "ios" } });
// Once the ad is shown, post this to the gateway's /v1/events.
console.log(JSON.stringify({ impressions: [choice.impression()] }));
client.close();
