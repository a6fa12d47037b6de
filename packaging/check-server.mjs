// For packaging/check: a download site, an npm registry and a model, all on loopback. It prints its address.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { basename } from "node:path";
import { text } from "node:stream/consumers";

/** What a registry says of a package. @param {string} name @param {string} address */
function describe(name, address) {
  const file = readdirSync("dist").find((each) => new RegExp(`^${name}-\\d.*\\.tgz$`).test(each));
  if (!file) return undefined;
  const manifest = JSON.parse(execFileSync("tar", ["-xOzf", `dist/${file}`, "package/package.json"], { encoding: "utf8" }));
  const versions = { [manifest.version]: { ...manifest, dist: { tarball: `${address}/dist/${file}` } } };
  return JSON.stringify({ name, "dist-tags": { latest: manifest.version }, versions });
}

/** A streamed answer in the form of Anthropic's API. @param {string} request */
function answer(request) {
  const word = request.includes("agent-spaces-manager:") ? "delivered" : "missing";
  const usage = { input_tokens: 1, output_tokens: 1 };
  const events = [
    { type: "message_start", message: { id: "one", type: "message", role: "assistant", model: "fake", content: [], usage } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: word } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage },
    { type: "message_stop" },
  ];
  return events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
}

const server = createServer(async (request, response) => {
  const { pathname, origin } = new URL(request.url ?? "/", `http://${request.headers.host}`);
  const name = basename(pathname);
  let body;
  if (pathname === "/v1/messages") {
    response.setHeader("content-type", "text/event-stream");
    body = answer(await text(request));
  } else if (pathname.startsWith("/npm/")) {
    body = describe(name, origin);
  } else if (pathname.startsWith("/dist/") && existsSync(`dist/${name}`)) {
    body = readFileSync(`dist/${name}`);
  }
  response.writeHead(body ? 200 : 404).end(body);
});

server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`http://127.0.0.1:${port}`);
});
