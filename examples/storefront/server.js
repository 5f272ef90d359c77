// A shop page that asks a worker for each visitor's checkout, through OpenFeature's stock provider.
//   stream-app apply experiment.toml && npm install && npm start
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";

const WORKER = process.env.WORKER_URL ?? "http://127.0.0.1:6066";
const TIMEOUT_MS = Number(process.env.TIMEOUT_MS ?? 200);
const CONTROL = "classic";
const BUTTONS = { classic: "Continue to checkout", "one-page": "Check out on this page", express: "Buy now" };

const token = process.env.STREAM_APP_API_TOKEN;
const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };

await OpenFeature.setProviderAndWait(
  new OFREPProvider({
    baseUrl: WORKER,
    headers: Object.entries(headers),
    // A page must not wait on an experiment. On any failure OpenFeature returns the default: the control.
    fetchImplementation: (request) => fetch(request, { signal: AbortSignal.timeout(TIMEOUT_MS) }),
  }),
);

async function checkoutFor(visitor, request) {
  const device = /mobile/i.test(request.headers["user-agent"] ?? "") ? "phone" : "desk";
  const arm = await OpenFeature.getClient().getStringValue("storefront", CONTROL, { targetingKey: visitor, device });
  return arm in BUTTONS ? arm : CONTROL;
}

// Retrying is safe, since a reward_id counts once.
async function reportOrder(visitor, order) {
  const body = JSON.stringify({ visitor_id: visitor, event: "order", reward_id: order, timestamp: Date.now() });
  for (const pause of [1, 2, 4, 8, 16, 32]) {
    const sent = fetch(`${WORKER}/v1/reward`, { method: "POST", headers, body, signal: AbortSignal.timeout(5000) });
    if ((await sent.catch(() => null))?.ok) return;
    await new Promise((resume) => setTimeout(resume, pause * 1000));
  }
  console.error(`order ${order} could not be reported`);
}

const server = createServer(async (request, response) => {
  if (request.url !== "/") return response.writeHead(404).end();
  const visitor = /\bvisitor=([\w-]+)/.exec(request.headers.cookie ?? "")?.[1] ?? randomUUID();
  response.setHeader("Set-Cookie", `visitor=${visitor}; Max-Age=31536000; HttpOnly; SameSite=Lax`);
  response.setHeader("Content-Type", "text/html; charset=utf-8");
  if (request.method === "POST") {
    reportOrder(visitor, randomUUID());
    return response.end("<h1>Thank you</h1>");
  }
  const arm = await checkoutFor(visitor, request);
  response.end(`<h1>One teapot</h1><form method="post" data-arm="${arm}"><button>${BUTTONS[arm]}</button></form>`);
});

server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  console.log(`http://127.0.0.1:${server.address().port}`);
});
