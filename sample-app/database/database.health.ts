import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import type { HealthIndicatorResult } from '@nestjs/terminus';
import { DataSource } from 'typeorm';

const PROBE_TIMEOUT_MS = 2000;
const SILENT = 'The database does not answer.';
/** By SQLSTATE. */
const REFUSALS: Record<string, string> = {
  '28000': "The database refuses this app's login.",
  '28P01': "The database refuses this app's password.",
  '53300': 'The database has no connection left.',
};

/** Terminus's own indicator shows the driver's error, which holds the database's address. */
@Injectable()
export class DatabaseHealth {
  constructor(private readonly database: DataSource) {}

  /** Why no order can be stored now, in words that any client may see. */
  findProblem(): Promise<string | undefined> {
    const probe = this.database.query<[{ transaction_read_only: string }]>('SHOW transaction_read_only').then(
      ([row]) => (row.transaction_read_only === 'on' ? 'The database is read-only.' : undefined),
      ({ code = '' }: NodeJS.ErrnoException) => REFUSALS[code] ?? SILENT,
    );
    return Promise.race([probe, sleep(PROBE_TIMEOUT_MS, SILENT, { ref: false })]);
  }

  async isHealthy(): Promise<HealthIndicatorResult> {
    const message = await this.findProblem();
    return { database: message ? { status: 'down', message } : { status: 'up' } };
  }
}
