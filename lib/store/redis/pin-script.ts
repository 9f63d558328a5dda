import { clockKey } from './clock-script.js';
import type { ScriptRunner } from './runner.js';
import { LUA } from './lua.generated.js';
import { script } from './pool.js';

const PIN = script(LUA.pin);

/** Reads a pin of lua/pin.lua, and replaces it with what `update` makes of it. Resolves to its value then. */
export async function updatePin(
  runner: ScriptRunner,
  namespace: string,
  name: string,
  update = (stored: string): string => stored,
): Promise<string> {
  const run = async (...args: string[]): Promise<string> =>
    String((await runner.run(PIN, [clockKey(namespace)], [name, ...args]))[0]);
  let stored = await run();
  // It goes round again only if another process wrote in between.
  for (let wanted; (wanted = update(stored)) !== stored;) {
    stored = await run(stored, wanted);
    if (stored === wanted) break;
  }
  return stored;
}
