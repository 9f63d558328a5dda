import type { Log } from '../plumbing/monitor.js';
import { IdGen } from './id-gen.js';
import type { IdGenOptions } from './options.js';
import { Runtime } from './runtime.js';
import { checkOptions } from './settings.js';

export type { Log };
export type { IdGenTags } from '../options/tags.js';
export * from './public.js';

export interface StandaloneIdGen extends IdGen {
  /** Lets the calls in flight finish, and closes the connections. */
  close(): Promise<void>;
}

/** Standard output may be the script's result, so only warnings are shown, and on standard error. */
const WARNINGS_ONLY: Log = {
  log: () => undefined,
  debug: () => undefined,
  warn: (message) => console.warn(`idgen: ${message}`),
};

/** The service without Nest, for scripts, seeds and migrations. Resolves once every declared tag can be served. */
export async function createIdGen(options: IdGenOptions, log: Log = WARNINGS_ONLY): Promise<StandaloneIdGen> {
  const runtime = await Runtime.open(checkOptions(options), log);
  return Object.assign(new IdGen(runtime), { close: () => runtime.close() });
}
