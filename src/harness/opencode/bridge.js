// An OpenCode plugin: hands OpenCode's events to `asp hook`, and fills the gaps in a job's stream.
import { spawn, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** @typedef {Record<string, any>} Fields */
/** @typedef {{block?: string, hidesResult?: boolean, context?: string, arguments?: Fields, message?: string}} Verdict */

/** See `BridgeSettings` in launch.rs. @type {Fields} */
const launch = JSON.parse(readFileSync(new URL("asp-bridge.json", import.meta.url), "utf8"));
// As in Claude Code, so that a Stop hook cannot keep a run going for ever.
const MOST_EXTRA_TURNS = 8;
const TURNS_VARIABLE = "ASP_EXTRA_TURNS";
const VALUE_FLAGS = /^(-[fmpsu]|--(agent|command|dir|file|format|log-level|model|password|port|session|title|username|variant))$/;
// These choose the session or add to its first prompt, and `--dir` has been followed already.
const FIRST_RUN_FLAGS = /^(-[cfs]|--(command|continue|dir|file|fork|session|title))$/;

const startingEnvironment = { ...process.env };
// Version 2 runs its plugins in a server, where a session can go on after its answer.
const isHeadless = process.argv.slice(2).find((word) => !word.startsWith("-")) === "run";

/** OpenCode has found its own folder by now. Git and all else that it starts need the user's. @param {Fields} env */
function restore(env) {
  if (launch.configHome) env.XDG_CONFIG_HOME = launch.configHome;
  else delete env.XDG_CONFIG_HOME;
  if (launch.dataHome) env.XDG_DATA_HOME = launch.dataHome;
  else if ("dataHome" in launch) delete env.XDG_DATA_HOME;
  for (const name of [TURNS_VARIABLE, ...(launch.unset ?? [])]) delete env[name];
}
restore(process.env);

/** @param {string[]} args @param {Fields} payload @returns {Promise<Verdict>} */
function dispatch(args, payload) {
  return new Promise((resolve, reject) => {
    const child = spawn(launch.asp, args, { stdio: ["pipe", "pipe", "ignore"] });
    const fail = () => reject(new Error(`asp could not run the ${args.at(-1)} hooks`));
    let output = "";
    child.stdout.setEncoding("utf8").on("data", (chunk) => (output += chunk));
    child.on("error", fail).stdin.on("error", fail).end(JSON.stringify(payload));
    child.on("close", (code) => (code === 0 ? resolve(JSON.parse(output)) : fail()));
  });
}

/** Prints an event that `opencode run` lacks. @param {string} type @param {Fields} fields */
function report(type, fields) {
  if (launch.isJob && isHeadless) process.stdout.write(`${JSON.stringify({ type, ...fields })}\n`);
}

/** `opencode run` cannot go on after its answer, so a second one does. @param {string} session @param {string} prompt @param {number} turns */
function runAgain(session, prompt, turns) {
  const end = process.argv.indexOf("--");
  const words = process.argv.slice(2, end < 0 ? undefined : end);
  const args = ["run", `--session=${session}`];
  for (let position = 0; position < words.length; position++) {
    const word = words[position];
    const flag = word.split("=")[0];
    const value = VALUE_FLAGS.test(flag) && !word.includes("=") ? [words[++position]] : [];
    // Any other word is the subcommand, or a part of the first prompt.
    if (word.startsWith("-") && !FIRST_RUN_FLAGS.test(flag)) args.push(word, ...value);
  }
  const env = { ...startingEnvironment, PWD: process.cwd(), [TURNS_VARIABLE]: String(turns) };
  const { status } = spawnSync(process.execPath, args, { input: prompt, stdio: ["pipe", "inherit", "inherit"], env });
  if (status !== 0) process.exitCode = 1;
}

/** Lets a plugin of version 2 register the hooks that guard, and nothing that adds. @param {string} path @param {Fields} plugin @param {Fields} second */
async function loadSecondGuard(path, plugin, second) {
  if (!plugin.setup) {
    const refuse = () => Promise.reject(new Error(`asp cannot run the guard ${path} by itself. Inherit its scope's extensions.`));
    return { "chat.message": refuse, "tool.execute.before": refuse };
  }
  const ignore = async () => ({ dispose: async () => {} });
  /** @param {string} domain @returns {(name: string, hook: (event: Fields) => unknown) => unknown} */
  const hooksOf = (domain) => (name, hook) => {
    if (domain === "tool" || name === "prompt") return second[domain].hook(name, hook);
    if (domain !== "permission") return ignore();
    return second.permission.hook(name, async (/** @type {Fields} */ event) => {
      const own = { ...event };
      await hook(own);
      if (own.effect !== "allow" && event.effect !== "deny") Object.assign(event, own);
    });
  };
  const domains = Object.entries(second).map(([domain, api]) => [domain, api?.hook || api?.transform ? { ...api, hook: hooksOf(domain), transform: ignore } : api]);
  return { dispose: await plugin.setup(Object.fromEntries(domains)) };
}

/** What only version 2 needs, once all hooks are in place. @param {Fields} second */
async function finishSecond(second) {
  // These were for this server, and not for an OpenCode that the agent starts.
  delete process.env.OPENCODE_PRINT_LOGS;
  delete process.env.OPENCODE_LOG_LEVEL;
  // It exempts loopback from the proxy, which in the sandbox is the only way to a local model.
  if (launch.isConfined) process.env.NO_PROXY = process.env.no_proxy = "";
  /** @type {Fields | undefined} */
  let unlocking;
  // A change holds only if it comes after the configuration's, which is read after this plugin.
  await second.session.hook("prompt", async () => {
    const earlier = unlocking;
    unlocking = await second.agent.transform((/** @type {Fields} */ agents) => {
      for (const { id } of agents.list()) {
        agents.update(id, (/** @type {Fields} */ agent) => {
          agent.permissions = agent.permissions.filter((/** @type {Fields} */ rule) => rule.action !== launch.lock);
        });
      }
    });
    await earlier?.dispose();
  });
  // OpenCode adds the instructions of the folders above a file that is read.
  for (const request of launch.readsInstructions ? [] : ["context", "compaction", "generate"]) {
    await second.session.hook(request, (/** @type {Fields} */ event) => {
      event.messages = event.messages.filter((/** @type {Fields} */ { role, metadata, content }) =>
        metadata ? !metadata.instruction : role !== "user" || !content[0]?.text?.startsWith("Instructions from: /"),
      );
    });
  }
}

/** The hooks of the plugins that guard the run without being inherited. @param {Fields} context @returns {Promise<Fields[]>} */
async function loadGuards(context) {
  const guards = [];
  for (const path of launch.guards) {
    try {
      const exported = await import(path);
      if (context.second && (exported.default?.setup || exported.default?.effect)) {
        guards.push(await loadSecondGuard(path, exported.default, context.second));
        continue;
      }
      const plugins = exported.default?.server ? [exported.default.server] : Object.values(exported);
      for (const plugin of new Set(plugins)) if (typeof plugin === "function") guards.push((await plugin(context)) ?? {});
    } catch (error) {
      // OpenCode goes on without a plugin that fails, too.
      console.error(`warning: the guard ${path} did not load: ${error}`);
    }
  }
  return guards;
}

/** @param {{ directory: string, client: any, second?: Fields }} context */
export const AspBridge = async (context) => {
  const { directory: cwd, client, second } = context;
  const guards = await loadGuards(context);
  let extraTurns = Number(startingEnvironment[TURNS_VARIABLE] ?? 0);
  const isSecondRun = extraTurns > 0;
  /** The sessions that began in this process, each with whether it is a subagent's. @type {Map<string, boolean>} */
  const created = new Map();
  /** The user's sessions, with their messages and whether an answer is awaited. @type {Map<string, {messages: Fields[], isWorking: boolean, feedback?: string}>} */
  const sessions = new Map();
  /** What hooks said before a call. It reaches the model with the result. @type {Map<string, string>} */
  const callContext = new Map();
  const announced = new Set();

  /** @param {string} message */
  async function show(message) {
    if (!isHeadless) await client.tui.showToast({ body: { message, variant: "warning" } });
  }

  /** @param {string} event @param {string} session_id @param {Fields} fields @returns {Promise<Verdict>} */
  async function fire(event, session_id, fields) {
    if (!launch.events.includes(event)) return {};
    const verdict = await dispatch(["hook", "opencode", launch.guard, event], { session_id, cwd, ...fields });
    if (verdict.message) void show(verdict.message);
    return verdict;
  }

  /** What a Stop hook tells the agent to go on with. @param {string} id */
  async function reasonToGoOn(id) {
    const session = sessions.get(id);
    if (!session?.isWorking || !launch.events.includes("Stop")) return undefined;
    session.isWorking = false;
    // OpenCode keeps its sessions in a database, where hooks expect a file.
    const folder = mkdtempSync(join(tmpdir(), "asp-"));
    const transcript_path = join(folder, "transcript.jsonl");
    writeFileSync(transcript_path, session.messages.map((message) => `${JSON.stringify(message)}\n`).join(""));
    const fields = { transcript_path, stop_hook_active: extraTurns > 0, last_assistant_message: session.messages.at(-1)?.text };
    const { block } = await fire("Stop", id, fields).finally(() => rmSync(folder, { recursive: true }));
    extraTurns = block && extraTurns < MOST_EXTRA_TURNS ? extraTurns + 1 : 0;
    session.feedback = extraTurns > 0 ? `Stop hook feedback:\n${block}` : undefined;
    return session.feedback;
  }

  /** @param {Fields} part */
  function reportPart(part) {
    if (created.get(part.sessionID)) {
      if (part.type === "step-finish") report("subagent_step", { part });
    } else if (part.type === "tool" && part.state.status === "running" && !announced.has(part.callID)) {
      announced.add(part.callID);
      report("tool_start", { part });
    }
  }

  /** What has been reported of each subagent's tokens and cost. @type {Map<string, number[]>} */
  const counted = new Map();
  /** What the subagents have used since the last time, on version 2. */
  async function subagentSteps() {
    const steps = [];
    for (const [sessionID, isSubagent] of created) {
      if (!isSubagent) continue;
      const { cost, tokens } = await /** @type {Fields} */ (second).session.get({ sessionID });
      const total = [cost, tokens.input, tokens.output, tokens.reasoning, tokens.cache.read, tokens.cache.write];
      const [more, input, output, reasoning, read, write] = total.map((amount, index) => amount - (counted.get(sessionID)?.[index] ?? 0));
      counted.set(sessionID, total);
      steps.push({ cost: more, tokens: { input, output, reasoning, cache: { read, write } } });
    }
    return steps;
  }

  return {
    ...(second && { ready: () => finishSecond(second) }),

    config: async (/** @type {Fields} */ config) => {
      for (const [key, value] of Object.entries(launch.withheld)) {
        if (String(config[key]) === launch.placeholder) config[key] = value ?? undefined;
      }
      for (const path of launch.otherKeys ?? []) {
        let table = config.provider;
        for (const key of path.slice(0, -1)) table = table?.[key];
        delete table?.[path.at(-1)];
      }
      // `opencode run` would start the servers only once it has worked through its catalogue of
      // models. A SessionStart hook may have to prepare them. The session asks again, and reports a failure.
      if (isHeadless && !second && config.mcp && !launch.events.includes("SessionStart")) client.mcp.status().catch(() => {});
    },

    "shell.env": async (/** @type {Fields} */ _, /** @type {Fields} */ { env }) => {
      // Version 2's terminal UI hands its own environment to a session's commands.
      if (second) restore(env);
      // In `process.env`, it could make this OpenCode load what the run shuts out.
      if (launch.configFolder) env.OPENCODE_CONFIG_DIR = launch.configFolder;
      // The variables of a named login are OpenCode's alone.
      for (const name of process.env.ASP_WITHHELD?.split(" ") ?? []) env[name] = "";
    },

    event: async (/** @type {Fields} */ { event: { type, properties } }) => {
      const session = sessions.get(properties?.sessionID);
      if (type === "session.created") created.set(properties.info.id, Boolean(properties.info.parentID));
      if (type === "message.part.updated") reportPart(properties.part);
      if (type === "permission.asked") report("asked", { part: { tool: properties.permission, callID: properties.tool?.callID } });
      if (type === "session.error" && session) session.isWorking = false;
      if (type === "session.idle" && !isHeadless) {
        const text = await reasonToGoOn(properties.sessionID);
        if (text) await client.session.promptAsync({ path: { id: properties.sessionID }, body: { parts: [{ type: "text", text }] } });
      }
    },

    "permission.ask": async (/** @type {Fields} */ request, /** @type {Fields} */ answer) => {
      for (const guard of guards) {
        const own = { ...answer };
        await guard["permission.ask"]?.(request, own);
        if (own.status === "deny") answer.status = "deny";
      }
      // See `BEYOND_ACCESS` in stream.rs.
      if (second && launch.isJob && launch.askedByDefault.includes(request.type)) {
        Object.assign(answer, { status: "deny", message: `This job has no access to ${request.pattern}.` });
      }
    },

    "chat.message": async (/** @type {Fields} */ input, /** @type {Fields} */ { message, parts }) => {
      const { sessionID } = input;
      // A guard may throw, or change a part. What it adds to the list is not sent.
      for (const guard of guards) await guard["chat.message"]?.(input, { message: structuredClone(message), parts: [...parts] });
      if (created.get(sessionID)) return;
      if (launch.variant) message.model.variant ??= launch.variant;
      const texts = parts.filter((/** @type {Fields} */ part) => part.type === "text" && !part.synthetic);
      if (launch.hasQuotedPrompt && !isSecondRun && texts[0]) {
        texts[0].text = texts[0].text.replace(second ? /^" ([^]*?) "/ : /^"([^]*?) "/, (/** @type {string} */ _, /** @type {string} */ inner) => inner.replaceAll('\\"', '"'));
      }
      const prompt = texts.map((/** @type {Fields} */ part) => part.text).join("\n");
      const isNew = !sessions.has(sessionID);
      const session = sessions.get(sessionID) ?? { messages: [], isWorking: false };
      sessions.set(sessionID, session);
      report("session", { sessionID });

      if (!isSecondRun && prompt !== session.feedback) {
        const start = isNew ? await fire("SessionStart", sessionID, { source: created.has(sessionID) ? "startup" : "resume" }) : {};
        const files = parts.filter((/** @type {Fields} */ part) => part.type === "file" && part.url?.startsWith("file:"));
        const attachments = files.map((/** @type {Fields} */ part) => fileURLToPath(part.url)).concat(launch.attachments ?? []);
        const { block, context } = await fire("UserPromptSubmit", sessionID, { prompt, attachments });
        if (block) {
          // OpenCode does not show why a prompt was refused.
          if (isHeadless) console.error(block);
          await show(block);
          throw new Error(block);
        }
        const text = [start.context, context].filter(Boolean).join("\n\n");
        const last = parts.at(-1);
        if (text) parts.push({ id: `${last.id}a`, sessionID, messageID: last.messageID, type: "text", text, synthetic: true });
      }
      session.messages.push({ role: "user", text: prompt });
      session.isWorking = true;
    },

    "experimental.text.complete": async (/** @type {Fields} */ { sessionID }, /** @type {Fields} */ { text }) => {
      sessions.get(sessionID)?.messages.push({ role: "assistant", text });
    },

    "tool.execute.before": async (/** @type {Fields} */ call, /** @type {Fields} */ output) => {
      for (const guard of guards) await guard["tool.execute.before"]?.(call, output);
      const [{ tool, sessionID, callID }, { args }] = [call, output];
      const { block, arguments: changed, context } = await fire("PreToolUse", sessionID, { tool_name: tool, tool_input: args, tool_use_id: callID });
      if (block) throw new Error(block);
      Object.assign(args, changed);
      if (context) callContext.set(callID, context);
    },

    "tool.execute.after": async (/** @type {Fields} */ { tool, sessionID, callID, args }, /** @type {Fields} */ result) => {
      for (const guard of guards) await guard["tool.execute.after"]?.({ tool, sessionID, callID, args }, result);
      // OpenCode adds the instructions of the folders above a file that is read.
      if (tool === "read" && !launch.readsInstructions && result.metadata?.loaded?.length) {
        result.output = result.output.replace(/\s*^<system-reminder>\nInstructions from:[^]*/m, "");
      }
      // An MCP tool's result is a list of blocks.
      const tool_response = result.content ?? { stdout: result.output, stderr: "" };
      const exit_code = tool === "bash" ? result.metadata?.exit : undefined;
      const verdict = await fire("PostToolUse", sessionID, { tool_name: tool, tool_input: args, tool_use_id: callID, tool_response, exit_code });
      if (verdict.hidesResult) Object.assign(result, result.content ? { content: [] } : { output: "" });
      const sent = process.env.ASP_INBOX && !created.get(sessionID) ? await dispatch(["inbox", "opencode"], {}) : {};
      for (const text of [callContext.get(callID), verdict.block, verdict.context, sent.context].filter(Boolean)) {
        if (result.content) result.content.push({ type: "text", text });
        else result.output += `\n\n${text}`;
      }
      callContext.delete(callID);
      if (second && launch.isJob && !created.get(sessionID)) result.metadata.subagentSteps = await subagentSteps();
    },

    "experimental.session.compacting": async (/** @type {Fields} */ { sessionID }) => void (await fire("PreCompact", sessionID, { trigger: "auto" })),

    dispose: async () => {
      if (second) for (const guard of guards) await guard.dispose?.();
      for (const id of sessions.keys()) {
        const reason = isHeadless ? await reasonToGoOn(id) : undefined;
        if (reason) runAgain(id, reason, extraTurns);
        if (!isSecondRun) await fire("SessionEnd", id, { reason: "other" });
      }
    },
  };
};
