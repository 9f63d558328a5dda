import type { z } from 'zod';
import { Batcher } from '../batching/batcher.js';
import type { MemorySupplier } from '../batching/supplier.js';
import type { PendingCalls } from '../batching/waiters.js';
import { quote } from '../errors.js';
import { type Id, Run } from '../id/run.js';
import type { IdParts } from '../id/scheme.js';
import { timeOf, UUID_ENCODINGS, versionOf } from '../id/uuid-encodings.js';
import { fields, invalid, matching, oneOf } from '../options/values.js';
import { BatchedGenerator } from '../generators/generator.js';
import { PREFIX_RULE, PREFIX_SHAPE } from '../generators/number-format.js';
import type { IdFormat } from '../generators/format.js';
import { defineStrategy } from '../generators/strategy.js';
import type { Clock } from '../plumbing/clock.js';

/** What a strategy gets that needs no store. */
export interface Chance {
  readonly clock: Clock;
  readonly pending: PendingCalls;
}

/** UUIDs need no numbers from anywhere: the run never ends, and the formatter makes each one. */
function endless(): MemorySupplier {
  const run = new Run(0n, 0, Infinity);
  return { maxCount: 4096, current: () => run, require: () => run, supply: async () => [run] };
}

const OPTIONS = fields({
  prefix: matching(/./, 'text').default(''),
  version: oneOf([4, 7]).default(7),
  encoding: oneOf(['hex', 'typeid', 'ulid']).default('hex'),
});

const TYPEID_PREFIX = /^[a-z](?:[a-z_]{0,61}[a-z])?_$/;
const TYPEID_RULE =
  'a TypeID\'s type and then _, such as "user_". A type is up to 63 of a-z and _, with a letter at each end';

const bytes = new Uint8Array(16);

function uuidFormat({ prefix, version, encoding }: z.output<typeof OPTIONS>): IdFormat {
  const { encode, encodeBytes, decode } = UUID_ENCODINGS[encoding];
  const write = (uuid: string | undefined): string | undefined => uuid && prefix + encode(uuid);
  const read = (id: Id): string | undefined =>
    typeof id === 'string' && id.startsWith(prefix) ? decode(id.slice(prefix.length)) : undefined;
  const partsOf = (id: Id): IdParts | undefined => {
    const uuid = read(id);
    if (!uuid || (encoding !== 'ulid' && versionOf(uuid) !== 7)) return undefined;
    return { timestamp: timeOf(uuid), shard: 0, sequence: 0, partition: 0 };
  };
  // A ULID from another library may have any bits where a UUID has its version and variant.
  const [lowest, highest] =
    encoding === 'ulid'
      ? ['0000-0000-000000000000', 'ffff-ffff-ffffffffffff']
      : ['7000-8000-000000000000', '7fff-bfff-ffffffffffff'];
  const boundsAt = (timeMs: number): { min: string; max: string } => {
    const time = timeMs.toString(16).padStart(12, '0');
    const head = `${time.slice(0, 8)}-${time.slice(8)}-`;
    return { min: prefix + encode(head + lowest), max: prefix + encode(head + highest) };
  };
  return {
    prefix,
    encoding,
    stored: 'uuid',
    caseSensitive: false,
    example: write(`019b76da-a800-${version}e21-9c4f-033d98e11314`),
    ...(version === 7 && { partsOf, boundsAt }),
    formatter: (_call, clock) => ({
      format: encodeBytes
        ? () => prefix + encodeBytes(clock.fillUuid7(bytes))
        : () => prefix + clock.uuid(version),
    }),
    normalize(id) {
      const uuid = read(id);
      // Both versions are let in, so that a tag can change between them. TypeID and ULID let in any bits.
      const fits = uuid && (encoding !== 'hex' || versionOf(uuid) === 4 || versionOf(uuid) === 7);
      return fits ? write(uuid) : undefined;
    },
    encode: (uuid) => (typeof uuid === 'string' ? write(UUID_ENCODINGS.hex.decode(uuid)) : undefined),
    decode: read,
  };
}

export const uuid = defineStrategy({
  name: 'uuid',
  options: OPTIONS,
  needs: 'nothing',
  check({ prefix, version, encoding }, _layout, path) {
    const [shape, rule] = encoding === 'typeid' ? [TYPEID_PREFIX, TYPEID_RULE] : [PREFIX_SHAPE, PREFIX_RULE];
    if (prefix && !shape.test(prefix))
      throw invalid(`${path}.prefix`, `must be ${rule}, not ${quote(prefix)}`);
    if (encoding !== 'hex' && version !== 7) {
      throw invalid(`${path}.version`, `must be 7, as a ${encoding} begins with the time`);
    }
  },
  format: uuidFormat,
  create: (_settings, tag, { clock, pending }: Chance) =>
    new BatchedGenerator(tag, clock, new Batcher(endless(), pending, tag.strategy.name)),
});
