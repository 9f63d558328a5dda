import type { Deadline } from '../../batching/deadline.js';
import type { IdGenError } from '../../errors.js';
import type { HostName } from './failures.js';
import { LUA } from './lua.generated.js';
import { type Script, script } from './pool.js';

export interface ScriptRunner extends HostName {
  readonly isCluster: boolean;
  /** Calls with one `affinity` go over one connection, and so arrive in order. */
  run(script: Script, keys: string[], args: (string | number)[], affinity?: number): Promise<unknown[]>;
}

export interface ScriptHost extends ScriptRunner {
  /** The latest clock that the host has told. */
  readonly seenMs: number;
  readonly skipInfo: boolean;
}

export interface ScriptHosts {
  /** On the first host that is up, with retries. Resolves to `undefined` where the ledger serves counters now. */
  onFirst<T>(
    work: (host: ScriptHost) => Promise<T>,
    how: { batchSize: number; firstHostOnly: boolean },
    deadline: Deadline,
  ): Promise<T | undefined>;
  /** Once on every listed Redis, even one that serves nothing. A host that is down or fails gives its error. */
  onEach<T>(work: (host: ScriptHost) => Promise<T>): Promise<(T | IdGenError)[]>;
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
