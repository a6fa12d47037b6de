// Written by `asp sync`. Decides whether a rule, such as `Bash(git push *)`, covers a tool call.

import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import { domainToASCII } from "node:url";

/** @typedef {{ text: string, tool: string, pattern: string | null }} Rule */
/** @typedef {{ tool_name: string, tool_input: Record<string, any>, cwd: string }} Call */

/** Words that may stand before a command. */
const OPENER = /^(\w+=.*|[!{]|if|then|elif|else|while|until|do)$/s;
/** Programs that run some of their arguments as a command. */
const WRAPPER = /^(sudo|doas|env|time|timeout|nice|nohup|stdbuf|setsid|command|builtin|exec|xargs|find)$/;
/** Programs that read an argument as a command line. */
const SHELL = /^(eval|(ba|da|z|k)?sh)$/;

/** @param {string} text */
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** @param {string} pattern @param {string} text */
const wildcard = (pattern, text) => new RegExp(`^${pattern.split("*").map(escaped).join(".*")}$`, "s").test(text);

/** Agents disagree about `-` and `_` in the names of MCP tools. @param {string} name */
export const unhyphenated = (name) => name.replaceAll("-", "_");

/**
 * The words of each simple command in a line. The lines of a here-document count as commands.
 * @param {string} line
 * @returns {string[][]}
 */
function commandsIn(line) {
  const tokens = /#.*|\d*(?:&>|[<>]&|[<>])+[ \t]*[^\s;&|()`<>]*|(?:\\[^]|'[^']*'|"(?:\\[^]|[^"\\])*"|[^\s;&|()`<>])+|[\n;&|()`]/g;
  /** @type {string[][]} */
  const commands = [[]];
  /** @type {string[][]} */
  const substituted = [];
  for (const token of line.replaceAll("\\\n", "").match(tokens) ?? []) {
    if (/^[\n;&|()`]$/.test(token)) {
      commands.push([]);
    } else if (!/^(#|\d*&?[<>])/.test(token)) {
      const word = token.replace(/\\([^])|'([^']*)'|"((?:\\[^]|[^"\\])*)"/g, (_, plain, single, double) => {
        const start = double?.search(/(?<!\\)(\$\(|`)/) ?? -1;
        if (start >= 0) substituted.push(...commandsIn(double.slice(start)));
        return plain ?? single ?? double.replace(/\\(["\\$`])/g, "$1");
      });
      commands[commands.length - 1].push(word);
    }
  }
  return [...commands.flatMap(whatRuns), ...substituted];
}

/** A command, and those that it may start. @param {string[]} words @returns {string[][]} */
function whatRuns(words) {
  const start = words.findIndex((word) => !OPENER.test(word));
  if (start < 0) return [];
  const command = words.slice(start);
  // Each wrapper has options of its own, so its command may begin at any word.
  const tails = WRAPPER.test(basename(command[0])) ? command.map((_, index) => command.slice(index)) : [command];
  return tails.flatMap(([program, ...rest]) => [
    [program, ...rest],
    [basename(program), ...rest],
    ...(SHELL.test(basename(program)) ? rest.flatMap(commandsIn) : []),
    ...(program === "eval" ? commandsIn(rest.join(" ")) : []),
  ]);
}

/** `mv *` and `mv:*` also match a bare `mv`. @param {string} pattern @param {string} line */
function runs(pattern, line) {
  const stem = pattern.replace(/[ :]\*$/, "");
  const patterns = stem === pattern ? [pattern] : [stem, `${stem} *`];
  const texts = [line.trim(), ...commandsIn(line).map((words) => words.join(" "))];
  return texts.some((text) => patterns.some((each) => wildcard(each, text)));
}

/** A path with its links resolved, as far as it exists. @param {string} path @returns {string} */
function real(path) {
  try {
    return realpathSync(path);
  } catch {
    return dirname(path) === path ? path : join(real(dirname(path)), basename(path));
  }
}

/**
 * `//x` starts at the root of the disk, `~/x` at the home folder and `/x` at the project's root.
 * Any other pattern starts at both the project's root and the working folder.
 * @param {string} pattern @param {string} path @param {string} root @param {string} cwd
 */
function touches(pattern, path, root, cwd) {
  const [, anchor = "", climb, rest] = /^(\/\/|~\/|\/)?((?:\.\.?(?:\/|$))*)(.*)$/s.exec(pattern) ?? [];
  const bases = { "//": ["/"], "~/": [homedir()], "/": [root] }[anchor] ?? [root, cwd];
  const glob = rest.replace(/\/+$/, "").replace(/\/\*\*$/, "");
  const atAnyDepth = !anchor && !glob.includes("/") && !climb.includes("..");
  const source = glob.replace(/\*\*\/|\*\*|[^]/g, (piece) => {
    return { "**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]" }[piece] ?? escaped(piece);
  });
  const matcher = new RegExp(`^${atAnyDepth ? "(.*/)?" : ""}${source || ".*"}(/|$)`, "si");
  const inner = bases.flatMap((base) => {
    const from = resolve(base, climb);
    return [relative(from, path), relative(real(from), real(path))];
  });
  return inner.some((each) => !/^\.\.(\/|$)/.test(each) && matcher.test(each));
}

/** Gemini CLI gives its addresses within a prompt. @param {string} pattern @param {Call["tool_input"]} input */
function fetches(pattern, input) {
  const domain = pattern.replace(/^domain:/, "").trim().replace(/\.$/, "");
  const urls = input.url ? [String(input.url).trim()] : (String(input.prompt).match(/https?:\/\/\S+/gi) ?? []);
  return urls.some((url) => {
    const { hostname } = new URL(url.includes("://") ? url : `https://${url}`);
    return wildcard(domainToASCII(domain) || domain.toLowerCase(), hostname.replace(/\.$/, ""));
  });
}

/** @param {string} ruled @param {string} called */
function coversTool(ruled, called) {
  if (ruled.startsWith("mcp__")) {
    return [ruled, `${ruled}__*`].some((name) => wildcard(unhyphenated(name), unhyphenated(called)));
  }
  const also = { Edit: ["Write"], Write: ["Edit"], Read: ["Grep", "Glob"] }[ruled] ?? [];
  return ruled === called || also.includes(called);
}

/** @param {Rule} rule @param {Call} call @param {string} root */
export function covers({ tool, pattern }, { tool_name, tool_input, cwd }, root) {
  if (!coversTool(tool, tool_name)) return false;
  if (pattern === null) return true;
  if (tool === "Bash") return runs(pattern, String(tool_input.command ?? ""));
  if (tool === "WebFetch") return fetches(pattern, tool_input);
  const paths = [tool_input.file_path, tool_input.path, tool_input.paths].flat();
  return paths.some((path) => typeof path === "string" && touches(pattern, resolve(cwd, path), root, cwd));
}
