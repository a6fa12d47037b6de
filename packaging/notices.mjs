// Prints the licences of all that the binary for a target is made of.
//
//   node packaging/notices.mjs TARGET
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** @typedef {{ id: string, name: string, version: string, license: string | null, authors: string[], manifest_path: string }} Crate */
/** @typedef {{ id: string, deps: { pkg: string, dep_kinds: { kind: string | null }[] }[] }} Node */

// These ask a binary for no more than a notice, and the way to the crate's own source.
const ALLOWED = ["0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "MIT", "MIT-0", "MPL-2.0", "Unicode-3.0", "Unlicense", "Zlib"];

const HEADER = `asp is under the MIT licence. Its binary also holds the following.

- Rust's standard library. NOTICES-rust.html has its notices.
- SQLite, which is in the public domain.
- Where Zig has linked it, parts of Zig's runtime (MIT, Copyright (c) Zig contributors), and of
  LLVM's libunwind (Apache-2.0 WITH LLVM-exception).
- The crates below, unchanged. The source of each is published under its name and version,
  where Cargo finds it.
`;

const arguments_ = ["metadata", "--locked", "--format-version=1", `--filter-platform=${process.argv[2]}`];
/** @type {{ packages: Crate[], resolve: { root: string, nodes: Node[] } }} */
const { packages, resolve } = JSON.parse(execFileSync("cargo", arguments_, { encoding: "utf8", maxBuffer: 1 << 28 }));

const linked = new Set([resolve.root]);
for (const id of linked) {
  for (const { pkg, dep_kinds } of resolve.nodes.find((node) => node.id === id)?.deps ?? []) {
    if (dep_kinds.some(({ kind }) => kind === null)) linked.add(pkg);
  }
}
linked.delete(resolve.root);

/** @param {Crate} crate */
function texts(crate) {
  const dir = dirname(crate.manifest_path);
  const paths = readdirSync(dir, { recursive: true, encoding: "utf8" }).map((path) => join(dir, path));
  const isNotice = /^(licen[cs]e|copying|copyright|notice|unlicense)(?!.*\.rs$)/i;
  const files = paths.filter((path) => isNotice.test(basename(path)) && statSync(path).isFile());
  const found = files.map((file) => readFileSync(file, "utf8").trim());
  return found.length > 0 ? found : [`${crate.name} comes with no licence file. Its authors: ${crate.authors.join(", ")}`];
}

/** @type {Map<string, Set<string>>} */
const cratesByText = new Map();
for (const crate of packages.filter(({ id }) => linked.has(id))) {
  const name = `${crate.name} ${crate.version} (${crate.license})`;
  const isAllowed = (/** @type {string} */ choices) => choices.split(/ OR |\//).some((one) => ALLOWED.includes(one.replace(/[() ]/g, "")));
  if (!crate.license?.split(" AND ").every(isAllowed)) throw new Error(`The licence of ${name} needs a look.`);
  for (const text of texts(crate)) cratesByText.set(text, (cratesByText.get(text) ?? new Set()).add(name));
}

console.log(HEADER);
for (const [text, crates] of cratesByText) console.log(`${"=".repeat(80)}\n${[...crates].join("\n")}\n\n${text}\n`);
