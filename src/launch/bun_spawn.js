
// Without `env`, Bun's own ways to start a program pass on the variables that Bun began with, and
// not `process.env` as the bridge has left it.
const bun = Reflect.get(globalThis, "Bun");
for (const name of bun ? ["spawn", "spawnSync"] : []) {
  const start = bun[name];
  const withEnv = (/** @type {any} */ options) => ({ ...options, env: options?.env ?? process.env });
  Reflect.set(bun, name, (/** @type {any} */ first, /** @type {any} */ options) => (Array.isArray(first) ? start(first, withEnv(options)) : start(withEnv(first))));
}
