// Written by `asp sync`. Applies the deny rules of table.json, and runs its hooks as Claude Code would.

import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { covers, unhyphenated } from "./rules.mjs";

/** @typedef {Record<string, any>} Fields */
/** @typedef {import("./rules.mjs").Rule} Rule */
/** @typedef {{ event: string, matcher: string | null, if: Rule | null, script: string, seconds: number, async: boolean }} Hook */
/** @typedef {{ block: string[], context: string[], warnings: string[], input?: Fields, stop?: string }} Verdict */
/** An agent's names for tools and their arguments, each with Claude Code's. */
/** @typedef {{ tools: Record<string, string>, keys: Record<string, string> }} Names */

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** @type {{ servers: string[], deny: Rule[], hooks: Hook[] }} */
export const table = JSON.parse(readFileSync(new URL("table.json", import.meta.url), "utf8"));

/** @param {Fields} fields @param {Record<string, string>} keys */
const renamed = (fields, keys) => Object.fromEntries(Object.entries(fields).map(([key, value]) => [keys[key] ?? key, value]));

/** Arguments that a hook has changed, under the agent's own names. @param {Names} names @param {Fields} input */
export const ownArguments = (names, input) =>
  renamed(input, Object.fromEntries(Object.entries(names.keys).map(([own, shared]) => [shared, own])));

/** `mcp__SERVER__TOOL`, if `name` is a tool of one of these servers. @param {string} name @param {string[]} servers */
export function mcpName(name, servers) {
  const fitting = servers.filter((server) => unhyphenated(name).startsWith(unhyphenated(`${server}_`)));
  const server = fitting.reduce((longest, next) => (next.length > longest.length ? next : longest), "");
  return server ? `mcp__${server}__${name.slice(server.length + 1)}` : undefined;
}

/**
 * A tool call as Claude Code would make it. A patch is one call for each of its files.
 * @param {Names} names @param {string} name @param {Fields | string} given @param {string} cwd
 * @returns {Fields[]}
 */
export function callsOf(names, name, given, cwd) {
  const absolute = (/** @type {string} */ path) => resolve(cwd, path.replace(/^~(?=\/|$)/, homedir()));
  if (name === "apply_patch") {
    const patch = typeof given === "string" ? given : Object.values(given).join("\n");
    const sections = patch.matchAll(/^[ \t]*\*\*\* (Add File|Update File|Delete File|Move to):(.*)([^]*?)(?=^[ \t]*\*\*\* |(?![^]))/gm);
    return [...sections].map(([, action, path, body]) => {
      const lines = (/** @type {string} */ sign) =>
        body.split("\n").flatMap((line) => (line.startsWith(sign) ? [line.slice(1)] : [])).join("\n");
      const file_path = absolute(path.trim());
      return action === "Add File"
        ? { tool_name: "Write", tool_input: { file_path, content: lines("+") } }
        : { tool_name: "Edit", tool_input: { file_path, old_string: lines("-"), new_string: lines("+") } };
    });
  }
  const tool_input = name in names.tools ? renamed(Object(given), names.keys) : Object(given);
  if (name in names.tools && typeof tool_input.file_path === "string") tool_input.file_path = absolute(tool_input.file_path);
  return [{ tool_name: names.tools[name] ?? name, tool_input }];
}

/** @param {string | null} matcher @param {string | undefined} subject */
function matches(matcher, subject) {
  if (!matcher || matcher === "*" || subject === undefined) return true;
  if (!/^[\w|, -]*$/.test(matcher)) return new RegExp(matcher).test(subject);
  const names = matcher.split(/[|,]/).map((name) => unhyphenated(name.trim()));
  return names.includes(unhyphenated(subject)) || (subject === "Agent" && names.includes("Task"));
}

/**
 * @param {Hook} hook @param {Fields} input
 * @returns {Promise<{ status: number | null, stdout: string, stderr: string }>}
 */
function start(hook, input) {
  return new Promise((done, fail) => {
    const child = spawn("sh", [hook.script], { cwd: ROOT, env: { ...process.env, PWD: resolve(ROOT) } });
    const output = { stdout: "", stderr: "" };
    child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
    const finish = (/** @type {number | null} */ status) => {
      clearTimeout(timer);
      child.stdout.destroy();
      child.stderr.destroy();
      done({ status, ...output });
    };
    let timer = setTimeout(() => {
      output.stderr = `it took more than ${hook.seconds} seconds`;
      child.kill("SIGKILL");
    }, hook.seconds * 1000);
    child.on("error", fail).on("close", finish);
    // A program that the hook has left in the background may hold its output open.
    child.on("exit", (status) => {
      clearTimeout(timer);
      timer = setTimeout(finish, 1000, status);
    });
    // A hook need not read its input.
    child.stdin.on("error", () => {}).end(JSON.stringify(input));
  });
}

/** @param {string} stdout @returns {Fields | undefined} */
function replyIn(stdout) {
  try {
    return stdout.trimStart().startsWith("{") ? JSON.parse(stdout) : undefined;
  } catch {
    return undefined;
  }
}

/** @param {Hook} hook @param {Fields} input @param {Verdict} verdict */
async function runHook(hook, input, verdict) {
  if (!existsSync(join(ROOT, hook.script))) throw new Error(`${hook.script} is missing`);
  const { status, stdout, stderr } = await start(hook, input);
  if (hook.async) return;
  const unexplained = `${hook.script} blocked this`;
  if (status === 2 && !hook.event.startsWith("Session")) {
    verdict.block.push(stderr.trim() || unexplained);
    return;
  }
  if (status !== 0) verdict.warnings.push(`${hook.script} failed: ${stderr.trim()}`);
  const reply = replyIn(stdout);
  if (!reply) {
    const takesText = hook.event === "SessionStart" || hook.event === "UserPromptSubmit";
    if (status === 0 && takesText && stdout.trim()) verdict.context.push(stdout.trim());
    return;
  }
  const specific = reply.hookSpecificOutput ?? {};
  // There is no way to ask the user from here, so a question is a refusal.
  if (["deny", "ask"].includes(specific.permissionDecision)) verdict.block.push(specific.permissionDecisionReason || unexplained);
  if (reply.decision === "block") verdict.block.push(reply.reason || unexplained);
  if (reply.continue === false) verdict.stop = reply.stopReason || unexplained;
  if (reply.systemMessage) verdict.warnings.push(reply.systemMessage);
  if (specific.additionalContext) verdict.context.push(specific.additionalContext);
  if (specific.updatedInput) verdict.input = specific.updatedInput;
}

/** Why the rules refuse these calls, if they do. @param {Fields[]} calls @param {string} cwd */
export function refusals(calls, cwd) {
  const isCovered = (/** @type {Rule} */ rule) =>
    calls.some(({ tool_name, tool_input }) => covers(rule, { tool_name, tool_input, cwd }, ROOT));
  return table.deny.filter(isCovered).map((rule) => `The project's rule ${rule.text} denies this.`);
}

/** @param {string} event @param {Fields} shared @param {Fields[]} calls @returns {Promise<Verdict>} */
export async function fire(event, shared, calls = [{}]) {
  /** @type {Verdict} */
  const verdict = { block: event === "PreToolUse" ? refusals(calls, shared.cwd) : [], context: [], warnings: [] };
  if (verdict.block.length > 0) return verdict;
  for (const call of calls) {
    /** @type {any} */
    const input = { ...shared, ...call, hook_event_name: event };
    const hooks = table.hooks
      .filter((hook) => hook.event === event && matches(hook.matcher, input.tool_name ?? input.source ?? input.reason))
      .filter((hook) => !hook.if || (input.tool_name && covers(hook.if, input, ROOT)));
    await Promise.all(hooks.map((hook) => runHook(hook, input, verdict)));
  }
  if (event === "PreToolUse" && verdict.input) {
    verdict.block.push(...refusals([{ ...calls[0], tool_input: verdict.input }], shared.cwd));
  }
  return verdict;
}
