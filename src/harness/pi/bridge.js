// A Pi extension: hands Pi's events to `asp hook`, and registers the bundle's MCP servers.
import { execSync, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

/** @typedef {{block?: string, mayAsk?: boolean, context?: string, arguments?: object, message?: string, shellSetup?: string}} Verdict */

/** See `BridgeSettings` in launch.rs. @type {{asp: string, bundle: string, guard: string, events: string[], tools: string[], unset?: string[]}} */
const launch = JSON.parse(readFileSync(new URL("bridge.json", import.meta.url), "utf8"));
const { ASP_MAX_TURNS, ASP_INBOX } = process.env;
let warnings = process.env.ASP_LAUNCH_WARNINGS;
for (const name of ["ASP_LAUNCH_WARNINGS", ...(launch.unset ?? [])]) delete process.env[name];
// As in Claude Code, so that a Stop hook cannot keep a run going for ever.
const MOST_EXTRA_TURNS = 8;
// The time that Claude Code gives a `headersHelper`.
const HELPER_MILLISECONDS = 10_000;

/** @param {string} name */
const read = (name) => JSON.parse(readFileSync(join(launch.bundle, name), "utf8"));

/** Fills in `${NAME}` and `${NAME:-default}` in every string of a value. @param {unknown} value */
const expand = (value) =>
  JSON.parse(JSON.stringify(value), (_, text) =>
    typeof text === "string"
      ? text.replace(/\$\{(\w+)(?::-([^}]*))?\}/g, (written, name, fallback) => process.env[name] || (fallback ?? written))
      : text,
  );

// Pi 1.10.0 expands `$NAME` in a server's values, and runs one that starts with `!` as a command.
// So asp starts a local server, and a header's signs are escaped.
/** @param {string} name @param {{command: string}} server */
const servedByAsp = (name, server) => ({ ...server, command: launch.asp, args: ["serve", launch.bundle, name], env: undefined, cwd: undefined });

/** What a server's `headersHelper` prints. @param {string} name @param {string} [command] @returns {Record<string, string>} */
function helpersHeaders(name, command) {
  if (!command) return {};
  try {
    const headers = JSON.parse(execSync(command, { encoding: "utf8", timeout: HELPER_MILLISECONDS, stdio: ["ignore", "pipe", "inherit"] }));
    if (Object.values(headers).every((value) => typeof value === "string")) return headers;
  } catch {
    // The error may quote the output, which is a secret.
  }
  console.error(`warning: the \`headersHelper\` of the MCP server \`${name}\` failed, or printed no JSON object of texts`);
  return {};
}

/** @param {string} name @param {{url: string, headers?: Record<string, string>, headersHelper?: string}} definition */
function withLiteralHeaders(name, { headersHelper, ...written }) {
  const server = expand(written);
  const escaped = Object.entries({ ...server.headers, ...helpersHeaders(name, headersHelper) }).map(([name, value]) => [name, value.replace(/\$|^!/g, (/** @type {string} */ sign) => `$${sign}`)]);
  return { ...server, headers: Object.fromEntries(escaped) };
}

/** @param {{text?: string}[]} blocks */
const textOf = (blocks) => blocks.flatMap((block) => block.text ?? []).join("\n");

/** @param {string[]} args @param {object} payload @returns {Promise<Verdict>} */
function dispatch(args, payload) {
  return new Promise((resolve, reject) => {
    const child = spawn(launch.asp, args, { stdio: ["pipe", "pipe", "inherit"] });
    let output = "";
    child.stdout.setEncoding("utf8").on("data", (chunk) => (output += chunk));
    child.on("error", reject).stdin.on("error", reject).end(JSON.stringify(payload));
    child.on("close", (code) => (code === 0 ? resolve(JSON.parse(output)) : reject(new Error(`asp ${args[0]} ${args.at(-1)} failed`))));
  });
}

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function bridge(pi) {
  /** @type {string[]} */
  const pendingContext = [];
  /** @type {Map<string, string>} What hooks said before a call. Pi takes it only with the result. */
  const callContext = new Map();
  /** @type {Map<string, object>} The arguments of each shell call, without the `setup` in front. */
  const plainInput = new Map();
  let [lastMessage, setup, extraTurns, turns] = ["", "", 0, 0];

  /**
   * @param {string} event
   * @param {import("@earendil-works/pi-coding-agent").ExtensionContext} ctx
   * @param {object} fields
   * @returns {Promise<Verdict>}
   */
  async function fire(event, ctx, fields) {
    if (!launch.events.includes(event)) return {};
    const session = { session_id: ctx.sessionManager.getSessionId(), transcript_path: ctx.sessionManager.getSessionFile() };
    const verdict = await dispatch(["hook", "pi", launch.guard, event], { ...session, cwd: ctx.cwd, ...fields });
    if (verdict.message && ctx.hasUI) ctx.ui.notify(verdict.message, "info");
    return verdict;
  }

  /** @param {import("@earendil-works/pi-coding-agent").ExtensionContext} ctx */
  async function reasonToGoOn(ctx) {
    const { block } = await fire("Stop", ctx, { stop_hook_active: extraTurns > 0, last_assistant_message: lastMessage });
    extraTurns = block && extraTurns < MOST_EXTRA_TURNS ? extraTurns + 1 : 0;
    return extraTurns > 0 ? `Stop hook feedback:\n${block}` : undefined;
  }

  const isCurrent = Reflect.has(pi, "registerMcpServer");
  for (const [name, server] of isCurrent ? Object.entries(read("asp-servers.json").mcpServers) : []) {
    const config = server.command ? servedByAsp(name, server) : withLiteralHeaders(name, server);
    // Pi would refuse to start at all.
    const unset = "url" in config && config.url.match(/\$\{\w+\}/)?.[0];
    if (unset) console.error(`warning: the MCP server \`${name}\` is left out, because ${unset} in its URL is not set`);
    else pi.registerMcpServer(name, { exposure: "direct", ...config });
  }

  pi.on("session_start", async (event, ctx) => {
    if (warnings && ctx.hasUI) ctx.ui.notify(warnings, "warning");
    warnings = undefined;
    const isResumed = event.reason === "resume" || ctx.sessionManager.getEntries().some((entry) => entry.type === "message");
    const { context, shellSetup } = await fire("SessionStart", ctx, { source: isResumed ? "resume" : "startup" });
    setup = shellSetup ?? "";
    if (context) pendingContext.push(context);
  });

  pi.on("input", async (event, ctx) => {
    if (event.source === "extension") return;
    // Pi would send the prompt after an error.
    const refusal = (/** @type {Error} */ error) => /** @type {Verdict} */ ({ block: error.message });
    const { block, context } = await fire("UserPromptSubmit", ctx, { prompt: event.text }).catch(refusal);
    if (context) pendingContext.push(context);
    if (!block) return;
    if (ctx.hasUI) ctx.ui.notify(block, "error");
    else console.error(block);
    return { action: /** @type {const} */ ("handled") };
  });

  pi.on("before_agent_start", () => {
    if (launch.tools.length > 0) pi.setActiveTools([...new Set([...pi.getActiveTools(), ...launch.tools])]);
    const content = pendingContext.splice(0).join("\n\n");
    return content ? { message: { customType: "asp-hook", content, display: false } } : undefined;
  });

  pi.on("tool_call", async (event, ctx) => {
    const call = { tool_name: event.toolName, tool_input: event.input, tool_use_id: event.toolCallId };
    const { mayAsk, arguments: changed, context, ...verdict } = await fire("PreToolUse", ctx, call);
    let { block } = verdict;
    Object.assign(event.input, changed);
    if (block && mayAsk) {
      const isAgreed = ctx.hasUI && (await ctx.ui.confirm(block, `${event.toolName} ${JSON.stringify(event.input)}`));
      block = isAgreed ? undefined : `${block} ${ctx.hasUI ? "The user said no." : "Nobody can be asked in this run, so it is refused."}`;
    }
    if (context && !block) callContext.set(event.toolCallId, context);
    if (setup && !block && event.toolName === "bash") {
      plainInput.set(event.toolCallId, { ...event.input });
      Object.assign(event.input, { command: `${setup}\n${event.input.command}` });
    }
    return block ? { block: true, reason: block } : undefined;
  });

  pi.on("tool_result", async (event, ctx) => {
    const output = textOf(/** @type {{text?: string}[]} */ (event.content));
    const call = { tool_name: event.toolName, tool_input: plainInput.get(event.toolCallId) ?? event.input, tool_use_id: event.toolCallId };
    plainInput.delete(event.toolCallId);
    const verdict = event.isError
      ? await fire("PostToolUseFailure", ctx, { ...call, error: output })
      : await fire("PostToolUse", ctx, { ...call, tool_response: { stdout: output, stderr: "" } });
    const text = [callContext.get(event.toolCallId), verdict.block ?? verdict.context].filter(Boolean).join("\n");
    callContext.delete(event.toolCallId);
    const sent = ASP_INBOX && (await dispatch(["inbox", "pi"], {})).context;
    if (sent) pi.sendMessage({ customType: "asp-message", content: sent, display: true }, { deliverAs: "steer" });
    return text ? { content: [...event.content, { type: /** @type {const} */ ("text"), text }] } : undefined;
  });

  pi.on("turn_end", (event, ctx) => {
    if (event.message.role !== "assistant") return;
    lastMessage = textOf(/** @type {{text?: string}[]} */ (event.message.content));
    if (++turns >= Number(ASP_MAX_TURNS) && event.message.stopReason === "toolUse") ctx.abort();
  });

  if (isCurrent) {
    pi.on("agent_before_settle", async (event, ctx) => {
      const content = event.outcome === "completed" ? await reasonToGoOn(ctx) : undefined;
      if (!content) return;
      const entry = { type: /** @type {const} */ ("custom_message"), customType: "asp-hook", content, display: true };
      return { entries: [...event.entries, entry], continue: true };
    });
  } else {
    pi.on("turn_end", async (event, ctx) => {
      const content = event.message.role === "assistant" && event.message.stopReason === "stop" ? await reasonToGoOn(ctx) : undefined;
      if (content) pi.sendUserMessage(content, { deliverAs: "followUp" });
    });
  }

  pi.on("session_before_compact", async (_, ctx) => ((await fire("PreCompact", ctx, { trigger: "auto" })).block ? { cancel: true } : undefined));
  pi.on("session_shutdown", async (_, ctx) => void (await fire("SessionEnd", ctx, { reason: "other" })));
}
