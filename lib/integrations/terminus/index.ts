import { Inject, Injectable } from '@nestjs/common';
import type { HealthIndicatorResult } from '@nestjs/terminus';
import { IdGenService } from '../../nest/id-gen.service.js';
import { fields, read, whole } from '../../options/values.js';
import type { HostHealth } from '../../redis/failures.js';

export interface IdGenHealthOptions {
  /** A host whose clock differs from this process's by more than this, either way, does not count. */
  maxSkewMs?: number | string;
  /** Stay up with no host while more snowflake cover than this is left. Other strategies fail meanwhile. */
  minCoverMs?: number | string;
}

const DAY_MS = 86_400_000;
const OPTIONS = fields({ maxSkewMs: whole(0, DAY_MS), minCoverMs: whole(0, DAY_MS) });

const CAUSES: Record<NonNullable<HostHealth['cause']>, string> = {
  unreachable: 'does not answer',
  full: 'is out of memory or connections',
  'read-only': 'takes no writes',
  busy: 'is busy loading or running another script',
  clock: "has a clock too far from this process's",
  refused: "refuses this app's login or settings",
};

/** Why no Redis host counts, if none does. */
function redisProblem(hosts: HostHealth[], maxSkewMs: number): string | undefined {
  const answering = hosts.filter(({ up }) => up);
  if (hosts.length === 0 || answering.some(({ skewMs = 0 }) => Math.abs(skewMs) <= maxSkewMs))
    return undefined;
  if (answering.length > 0) return `No Redis host's clock is within ${maxSkewMs} ms of this process's.`;
  if (hosts.every(({ cause }) => cause === 'unreachable')) return 'No Redis host answers.';
  return hosts.map(({ host, cause = 'unreachable' }) => `Redis host ${host} ${CAUSES[cause]}.`).join(' ');
}

/** A Terminus indicator that is up while every tag can be served. List it in a module's `providers`. */
@Injectable()
export class IdGenHealthIndicator {
  constructor(@Inject(IdGenService) private readonly ids: IdGenService) {}

  async isHealthy<Key extends string>(
    key: Key,
    options: IdGenHealthOptions = {},
  ): Promise<HealthIndicatorResult<Key>> {
    const { maxSkewMs = Infinity, minCoverMs = Infinity } = read(OPTIONS, options, 'isHealthy');
    const { hosts, ledger, fallback, coverMs, refused } = await this.ids.health();
    const ofRedis = redisProblem(hosts, maxSkewMs);
    const failure = ledger?.cause
      ? 'Another ledger has replaced the one that this app booted with.'
      : 'The ledger takes no writes.';
    const ofLedger = ledger && !ledger.up ? failure : undefined;
    const served = ofRedis ? fallback && !ofLedger : !ofLedger || ledger?.standby;
    const covered = coverMs !== undefined && coverMs > minCoverMs;
    const note = hosts.length === 0 && !ledger ? 'IDs are made in this process, with no Redis.' : undefined;
    const ofSettings =
      refused && `The app would now be refused at boot (${refused.code}). idgen doctor gives the cause.`;
    const message = [ofRedis, ofLedger, ofSettings, note].filter(Boolean).join(' ');
    const result: HealthIndicatorResult[string] = {
      status: (served || covered) && !refused ? 'up' : 'down',
      ...(message && { message }),
      hostsUp: hosts.filter(({ up }) => up).length,
      // Health routes are often public, so a host is named by its number and not by its address.
      hosts: hosts.map(({ host, up, cause, skewMs }) => ({ host, up, cause, skewMs })),
      ledger: ledger && { up: ledger.up },
      coverMs,
    };
    return { [key]: result } as HealthIndicatorResult<Key>;
  }
}
