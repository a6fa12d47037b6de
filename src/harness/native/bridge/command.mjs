// Written by `asp sync`. The hook that Gemini CLI and Copilot start: `command.mjs AGENT EVENT`.

import { text } from "node:stream/consumers";

import { callsOf, fire, mcpName, ownArguments, refusals, table } from "./run.mjs";

/** @typedef {import("./run.mjs").Fields} Fields */

const GEMINI = {
  tools: {
    run_shell_command: "Bash",
    read_file: "Read",
    write_file: "Write",
    replace: "Edit",
    grep_search: "Grep",
    glob: "Glob",
    invoke_agent: "Agent",
    activate_skill: "Skill",
    web_fetch: "WebFetch",
    google_web_search: "WebSearch",
  },
  keys: { dir_path: "path", agent_name: "subagent_type", name: "skill" },
};

const COPILOT = {
  tools: {
    bash: "Bash",
    view: "Read",
    create: "Write",
    edit: "Edit",
    grep: "Grep",
    rg: "Grep",
    glob: "Glob",
    web_fetch: "WebFetch",
    web_search: "WebSearch",
  },
  keys: { path: "file_path" },
};

/** @param {string} event @param {Fields} given */
async function gemini(event, given) {
  const { tool_name, tool_input, tool_response, mcp_context, prompt_response, ...shared } = given;
  const name = mcp_context ? `mcp__${mcp_context.server_name}__${mcp_context.tool_name}` : tool_name;
  if (tool_response) shared.tool_response = { stdout: tool_response.llmContent, stderr: "" };
  shared.last_assistant_message = prompt_response;
  const verdict = await fire(event, shared, name && callsOf(GEMINI, name, tool_input, given.cwd));
  // After a call, a denial would hide its result, to which Claude Code only adds the reason.
  if (event === "PostToolUse") verdict.context.push(...verdict.block.splice(0));
  return {
    ...(verdict.block.length > 0 && { decision: "deny", reason: verdict.block.join("\n") }),
    ...(verdict.stop && { continue: false, stopReason: verdict.stop }),
    systemMessage: verdict.warnings.join("\n") || undefined,
    hookSpecificOutput: {
      hookEventName: given.hook_event_name,
      additionalContext: verdict.context.join("\n") || undefined,
      tool_input: verdict.input && ownArguments(GEMINI, verdict.input),
    },
  };
}

/** Copilot runs the hooks by itself, so only the rules are left. @param {Fields} given */
function copilot({ toolName, toolArgs, cwd }) {
  // VS Code reads the same file, and has other tools.
  if (!toolName) return {};
  const ruled = table.deny.flatMap((rule) => /^mcp__([^*]+?)(?:__|$)/.exec(rule.tool)?.[1] ?? []);
  // Only the name of an MCP tool has a hyphen: `SERVER-TOOL`.
  const name = toolName.includes("-")
    ? (mcpName(toolName, [...table.servers, ...ruled]) ?? `mcp__${toolName.replace("-", "__")}`)
    : toolName;
  const isJson = typeof toolArgs === "string" && toolArgs.trimStart().startsWith("{");
  const reasons = refusals(callsOf(COPILOT, name, isJson ? JSON.parse(toolArgs) : toolArgs, cwd), cwd);
  return reasons.length > 0 ? { permissionDecision: "deny", permissionDecisionReason: reasons.join("\n") } : {};
}

const [agent, event] = process.argv.slice(2);
const given = JSON.parse(await text(process.stdin));
console.log(JSON.stringify(agent === "gemini" ? await gemini(event, given) : copilot(given)));
