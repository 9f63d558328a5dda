import type { ParseArgsConfig } from 'node:util';
import { IdGenError } from '../errors.js';
import type { Output } from './output.js';

export const TEXT = { type: 'string' } as const;
export const COMMON_FLAGS = { json: { type: 'boolean' }, config: TEXT, layout: TEXT } as const;
export const REDIS_FLAGS = {
  redis: { ...TEXT, multiple: true },
  'first-host': TEXT,
  ledger: TEXT,
  namespace: TEXT,
  'timeout-ms': TEXT,
} as const;

/** As typed. The module's own checks read them. */
export type Flags = Readonly<Record<string, unknown>>;

export interface Command {
  flags: ParseArgsConfig['options'];
  maxArguments: number;
  /** Resolves to whether all went well. */
  run(args: string[], flags: Flags, output: Output): Promise<boolean>;
}

export function usageError(problem: string): IdGenError {
  return new IdGenError('INVALID_ARGUMENT', `${problem} See idgen --help.`);
}
