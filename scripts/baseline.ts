import { readFileSync } from 'node:fs';
import type { Cluster, Redis } from 'ioredis';

const SCRIPT = readFileSync(new URL('baseline.lua', import.meta.url), 'utf8');
const MAX_SEQUENCE = 1023;

interface BaselineCommand {
  baselineId(key: string, shard: number): Promise<[unixMs: number, sequence: number]>;
}

/** Issues IDs by one EVALSHA each, laid out as `(unixMs << 22) + (shard << 10) + sequence`. */
export function baselineClient(redis: Redis | Cluster, shard = 0): { next(tag?: string): Promise<string> } {
  redis.defineCommand('baselineId', { numberOfKeys: 1, lua: SCRIPT });
  const commands = redis as unknown as BaselineCommand;
  return {
    async next(tag = 'default') {
      for (;;) {
        const [unixMs, sequence] = await commands.baselineId(`baseline:{${tag}}`, shard);
        if (sequence <= MAX_SEQUENCE)
          return String((BigInt(unixMs) << 22n) + BigInt((shard << 10) + sequence));
      }
    },
  };
}
