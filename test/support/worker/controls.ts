// Two generators with no defence against faults. They show that a run could have found a repeat.
import { Cluster, Redis } from 'ioredis';
import { baselineClient } from '../../../scripts/baseline.js';
import type { Job } from './job.js';
import { drive } from './traffic.js';

/** It gets one ID a call, and repeats only in a millisecond that it uses twice. */
const BASELINE_EVERY_MS = 8;

export async function runControls(job: Job, signal: AbortSignal) {
  const { cluster, ...options } = job.controlRedis;
  const redis = cluster ? new Cluster(cluster, options) : new Redis(options);
  redis.on('error', () => undefined);
  const baseline = baselineClient(redis);
  const singles = { ...job, maxBatch: 1 };
  await Promise.all([
    drive(
      { ...singles, everyMs: BASELINE_EVERY_MS },
      'baseline',
      { next: async () => [await baseline.next()] },
      signal,
    ),
    drive(
      singles,
      'incr',
      { next: async () => [String(await redis.incr('baseline:{default}:incr'))] },
      signal,
    ),
  ]);
  redis.disconnect();
}
