import { Inject, Injectable } from '@nestjs/common';
import type { HealthIndicatorResult } from '@nestjs/terminus';
import { IdGenService } from '../../nest/id-gen.service.js';
import { fields, read, whole } from '../../options/values.js';

export interface IdGenHealthOptions {
  /** A host whose clock differs from this process's by more than this, either way, does not count. */
  maxSkewMs?: number | string;
  /** Stay up with no host while more snowflake cover than this is left. Other strategies fail meanwhile. */
  minCoverMs?: number | string;
}

const DAY_MS = 86_400_000;
const OPTIONS = fields({ maxSkewMs: whole(0, DAY_MS), minCoverMs: whole(0, DAY_MS) });

/** A Terminus indicator that is up while a Redis host answers. List it in a module's `providers`. */
@Injectable()
export class IdGenHealthIndicator {
  constructor(@Inject(IdGenService) private readonly ids: IdGenService) {}

  async isHealthy<Key extends string>(
    key: Key,
    options: IdGenHealthOptions = {},
  ): Promise<HealthIndicatorResult<Key>> {
    const { maxSkewMs = Infinity, minCoverMs = Infinity } = read(OPTIONS, options, 'isHealthy');
    const { hosts, coverMs } = await this.ids.health();
    const answering = hosts.filter(({ up }) => up);
    const served = answering.some(({ skewMs = 0 }) => Math.abs(skewMs) <= maxSkewMs);
    const covered = coverMs !== undefined && coverMs > minCoverMs;
    const problem =
      answering.length === 0
        ? 'No Redis host answers.'
        : `No Redis host's clock is within ${maxSkewMs} ms of this process's.`;
    const result: HealthIndicatorResult[string] = {
      status: served || covered ? 'up' : 'down',
      ...(!served && { message: problem }),
      hostsUp: answering.length,
      // Health routes are often public, so a host is named by its number and not by its address.
      hosts: hosts.map(({ host, up, skewMs }) => ({ host, up, skewMs })),
      coverMs,
    };
    return { [key]: result } as HealthIndicatorResult<Key>;
  }
}
