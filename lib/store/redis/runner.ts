import type { IdGenError } from '../../errors.js';
import { explainError, type HostName } from './failures.js';
import { LUA } from './lua.generated.js';
import { type Script, script } from './pool.js';

export interface ScriptRunner extends HostName {
  readonly isCluster: boolean;
  /** Calls with one `affinity` go over one connection, and so arrive in order. */
  run(script: Script, keys: string[], args: (string | number)[], affinity?: number): Promise<unknown[]>;
}

/** A host whose `run` fails at once while it is down. */
export interface ScriptHost extends ScriptRunner {
  /** Why it is down. */
  readonly lastError: IdGenError | undefined;
  readonly skipInfo: boolean;
}

/** One try on each host. A host that is down or fails gives its error. */
export function onEach<T>(
  hosts: readonly ScriptHost[],
  work: (host: ScriptHost) => Promise<T>,
): Promise<(T | IdGenError)[]> {
  return Promise.all(
    hosts.map((host) => work(host).catch((error: unknown) => explainError(host, error, []))),
  );
}

/** Runs scripts with their writes left out. */
export function dryRunner(runner: ScriptRunner): ScriptRunner {
  const { host, address, isCluster } = runner;
  return {
    host,
    address,
    isCluster,
    run: ({ source }, keys, args) => runner.run(script(LUA['dry-run'] + source), keys, args),
  };
}
