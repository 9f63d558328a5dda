import { type Facts, IdGenError, type IdGenErrorCode } from '../errors.js';
import { Monitor } from '../plumbing/monitor.js';
import { Warnings } from './warnings.js';

type Check = 'connection' | 'version' | 'permissions' | 'layout' | 'clock' | 'lifetime' | 'set-up';

const CHECK_OF: Partial<Record<IdGenErrorCode, Check>> = {
  PERMISSION_DENIED: 'permissions',
  STATE_MISMATCH: 'layout',
  CLOCK_SKEW: 'clock',
  TIME_EXHAUSTED: 'lifetime',
};

/** What was examined. Only a Redis has a host and an address. */
export interface Subject extends Facts {
  of: 'redis' | 'ledger' | 'app';
  host?: number;
  address?: string;
}

export interface Finding extends Subject {
  check: Check;
  status: 'ok' | 'warn' | 'fail';
  message: string;
}

/** What `idgen doctor` has found out about one subject. */
export class Findings {
  readonly list: Finding[] = [];
  readonly warnings = new Warnings();
  readonly monitor = new Monitor(this.warnings);

  constructor(private readonly subject: Subject) {}

  get failed(): boolean {
    return this.list.some(({ status }) => status === 'fail');
  }

  /** Runs checks up to their first failure, and keeps that. */
  async attempt(checks: () => unknown): Promise<void> {
    try {
      await checks();
    } catch (error) {
      if (!(error instanceof IdGenError)) throw error;
      this.add(CHECK_OF[error.code] ?? 'connection', 'fail', error.message, { code: error.code });
    }
  }

  /** A check that did not fail. What it warned of takes the place of its message. */
  pass(check: Check, message: string, facts?: Facts): void {
    const warning = this.warnings.take().join(' ');
    this.add(check, warning ? 'warn' : 'ok', warning || message, facts);
  }

  add(check: Check, status: Finding['status'], message: string, facts?: Facts): void {
    this.list.push({ ...this.subject, check, status, message, ...facts });
  }
}
