import { createHash } from 'node:crypto';
import type { IdGenError } from '../errors.js';
import type { ServerName } from './failures.js';
import { LUA } from './lua.generated.js';

export interface Script {
  readonly source: string;
  readonly sha: string;
}

export function script(source: string): Script {
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

export interface ScriptRunner extends ServerName {
  /** On a Cluster, the keys of one script must share a hash slot. */
  readonly isCluster: boolean;
  /** Calls with one `affinity` go over one connection, and so arrive in order. */
  run(script: Script, keys: string[], args: (string | number)[], affinity?: number): Promise<unknown[]>;
}

/** A runner that knows whether its server is up. Its `run` fails at once while that is down. */
export interface Server extends ScriptRunner {
  /** Why it is down. */
  readonly lastError: IdGenError | undefined;
  /** Whether scripts must go without INFO. */
  readonly skipInfo: boolean;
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

/** The hash with a namespace's clock, and with the fields that its apps must agree on. */
export function clockKey(namespace: string): string {
  return `${namespace}:clock`;
}
