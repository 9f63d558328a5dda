import fc from 'fast-check';
import { ENCODINGS } from '../../lib/id/encodings.js';
import { Format } from '../../lib/id/format.js';
import { LAYOUTS, MAX_ID } from '../../lib/id/layout.js';
import { Run } from '../../lib/id/run.js';
import { checkDeclarations } from '../../lib/core/settings.js';
import { Inspector } from '../../lib/core/inspector.js';

fc.configureGlobal({ seed: 1, numRuns: 200 });

const inspect = (options: object) => new Inspector(checkDeclarations(options));
const below = (limit: number) => fc.integer({ min: 0, max: limit - 1 });
const code = (code: string) => expect.objectContaining({ code });
const encodings = Object.keys(ENCODINGS) as (keyof typeof ENCODINGS)[];
const layouts = [
  ...Object.keys(LAYOUTS),
  { partitionBits: 4 },
  { epoch: '2024-01-01', timeBits: 39, shardBits: 16, sequenceBits: 8 },
];

describe('outside test vectors', () => {
  it("matches the Spring service's ID", () => {
    const parts = { timestamp: 1426212000000, shard: 53, sequence: 4 };
    expect(inspect({ layout: 'unix' }).build(parts, undefined)).toBe('5981966696448054276');
    expect(inspect({ layout: 'unix' }).parse('5981966696448054276', undefined)).toEqual({
      ...parts,
      date: new Date('2015-03-13T02:00:00Z'),
      host: 1,
    });
  });

  it("reads @sapphire/snowflake's Twitter IDs", async () => {
    const { TwitterSnowflake } = await import('@sapphire/snowflake');
    const id = TwitterSnowflake.generate({
      timestamp: 1700000000123,
      workerId: 3n,
      processId: 5n,
      increment: 77n,
    });
    expect(inspect({ layout: 'twitter' }).parse(id, undefined)).toMatchObject({
      timestamp: 1700000000123,
      shard: 3 * 32 + 5,
      sequence: 77,
    });
  });

  it('writes the ends of each encoding', () => {
    expect(encodings.map((name) => [ENCODINGS[name].encode(0n), ENCODINGS[name].encode(MAX_ID)])).toEqual([
      ['0', '9223372036854775807'],
      ['0000000000000', '7ZZZZZZZZZZZZ'],
      ['00000000000', 'AzL8n0Y58m7'],
    ]);
  });
});

describe.each(layouts.flatMap((layout) => encodings.map((encoding) => [layout, encoding] as const)))(
  'layout %j in %s',
  (layout, encoding) => {
    const ids = inspect({ layout, generators: { order: { prefix: 'ord_', encoding } } });
    const { epochMs, endMs, shardBits, sequenceBits, partitionBits } = ids.layout;
    const times = fc.integer({ min: epochMs, max: endMs - 1 });
    const parts = fc.record({
      timestamp: times,
      shard: below(2 ** shardBits),
      sequence: below(2 ** sequenceBits),
      ...(partitionBits > 0 && { partition: below(2 ** partitionBits) }),
    });
    // Decimal text has no fixed width.
    const sortable = (id: string) => id.slice(4).padStart(19, '0');

    it('reads back what it builds, with the tag', () => {
      fc.assert(
        fc.property(parts, (given) => {
          expect(ids.parse(ids.build(given, 'order'), undefined)).toMatchObject({ ...given, tag: 'order' });
        }),
      );
    });

    it('sorts by time, shard and sequence', () => {
      const rank = (p: any) =>
        [p.timestamp, p.shard, p.sequence, p.partition ?? 0].map((n) => `${n}`.padStart(16)).join();
      fc.assert(
        fc.property(parts, parts, fc.boolean(), (a, other, sameTime) => {
          const b = sameTime ? { ...other, timestamp: a.timestamp } : other;
          return rank(a) < rank(b) === sortable(ids.build(a, 'order')) < sortable(ids.build(b, 'order'));
        }),
      );
    });

    it('has an ID in a range exactly when its time is', () => {
      fc.assert(
        fc.property(parts, fc.integer({ min: -2, max: 2 }), below(3), (given, shift, length) => {
          const [from, to] = [given.timestamp + shift, given.timestamp + shift + length];
          fc.pre(to >= epochMs && from < endMs);
          const { min, max } = ids.range(from, to, 'order');
          const id = sortable(ids.build(given, 'order'));
          return (sortable(min) <= id && id <= sortable(max)) === (shift <= 0 && shift + length >= 0);
        }),
      );
    });
  },
);

it.each(
  encodings.flatMap(
    (encoding) =>
      [
        [encoding, ''],
        [encoding, 'prefix'],
      ] as const,
  ),
)('prints runs in %s after %j as it prints single numbers', (encoding, prefix) => {
  const format = new Format(prefix, ENCODINGS[encoding], MAX_ID);
  const first = fc.oneof(fc.bigInt(0n, 5000n), fc.bigInt(0n, MAX_ID - 10n ** 10n));
  const runs = fc
    .tuple(first, fc.constantFrom(1, 2, 16, 999, 1_000_000))
    .map(([at, step]) => new Run(at, step, 5000));
  fc.assert(
    fc.property(runs, fc.array(below(5000), { minLength: 20 }), (run, indexes) =>
      indexes
        .flatMap((at) => [at, at + 1])
        .every((at) => format.format(run, at) === format.print(run.at(at))),
    ),
  );
});

describe.each([17, 19])('timestamp with %i digits', (digits) => {
  const ids = inspect({ default: { strategy: 'timestamp', digits, utcOffset: '+05:30' } });

  it('reads as the local date', () => {
    const id = ids.build({ timestamp: '2027-03-04T20:06:07.089Z', shard: 0, sequence: 7 }, undefined);
    expect(id).toBe(`270305013607089${'7'.padStart(digits - 15, '0')}`);
  });

  it('reads back what it builds, at full width', () => {
    const timestamp = fc.integer({ min: Date.UTC(2010, 0, 2), max: Date.UTC(2092, 11, 30) });
    fc.assert(
      fc.property(fc.record({ timestamp, shard: below(8), sequence: below(12) }), (given) => {
        const id = ids.build(given, undefined);
        expect(id).toHaveLength(digits);
        expect(ids.parse(id, undefined)).toMatchObject({ ...given });
      }),
    );
  });

  it.each(['270230000000000', '271301000000000', '270101240000000', '1'])('refuses the date %s', (date) => {
    expect(() => ids.parse(date.padEnd(date.length + digits - 15, '0'), undefined)).toThrow(
      code('INVALID_ID'),
    );
  });
});

describe('what is not an ID', () => {
  const ids = inspect({
    generators: {
      order: { prefix: 'ord_', encoding: 'base32' },
      user: { prefix: 'usr_', encoding: 'base32' },
      ticket: { strategy: 'counter' },
      key: { strategy: 'uuid', prefix: 'k_' },
      invoice: { strategy: 'serial', pattern: 'A.{yy}-{seq:3}', timeZone: 'UTC' },
    },
  });

  it.each([
    '',
    ' 1',
    '1\n',
    '-1',
    '+1',
    '01',
    '1.0',
    '1e3',
    '0x10',
    '１',
    '9223372036854775808',
    '9'.repeat(1e6),
  ])('refuses text %#', (text) => expect(() => ids.parse(text, undefined)).toThrow(code('INVALID_ID')));

  it.each([2 ** 53, 1.5, NaN, -1, -1n, 2n ** 63n, null, undefined, {}, ['1']])(
    'refuses the value %#',
    (value) => {
      expect(() => ids.parse(value, undefined)).toThrow(code('INVALID_ID'));
    },
  );

  it('says that a large number has lost digits', () => {
    expect(() => ids.parse(Number('1588782941322871061'), undefined)).toThrow(/lost digits/);
  });

  it.each([
    ['usr_1C33XNCC400SG', 'order'],
    ['1C33XNCC400SG', 'order'],
    ['ord_1C33XNCC400SU', 'order'],
    ['ord_8000000000000', 'order'],
    ['019b76da-a800-7000-8000-033d98e11314', 'key'],
    ['Ax27-001', 'invoice'],
    ['A.27-01', 'invoice'],
    ['A.27-0001', 'invoice'],
  ])('refuses %s for the tag %s', (id, tag) => {
    expect(() => ids.normalize(id, tag)).toThrow(code('INVALID_ID'));
  });

  it('gives the canonical text', () => {
    expect(ids.normalize('ord_1c33xncc400sg', 'order')).toBe('ord_1C33XNCC400SG');
    expect(ids.normalize('k_019B76DA-A800-7000-8000-033D98E11314', 'key')).toMatch(/^k_019b76da/);
    expect(ids.normalize('A.27-1000', 'invoice')).toBe('A.27-1000');
  });

  it('has no parts for a counter', () => {
    expect(() => ids.parse('5', 'ticket')).toThrow(code('WRONG_STRATEGY'));
  });

  it.each([
    { timestamp: 1426212000, shard: 0, sequence: 0 },
    { timestamp: '2027-01-01 10:00', shard: 0, sequence: 0 },
    { timestamp: 1800000000000, shard: 4096, sequence: 0 },
    { timestamp: 1800000000000, shard: 0, sequence: 1024 },
    { timestamp: 1800000000000, shard: 0, sequence: 0, partition: 1 },
    undefined,
  ])('does not build from %j', (parts) => {
    expect(() => ids.build(parts as any, undefined)).toThrow(code('INVALID_ARGUMENT'));
  });

  it('cuts a range to the layout, and refuses one that runs backwards', () => {
    expect(ids.range(0, '2999-01-01', undefined)).toEqual({ min: '0', max: String(MAX_ID) });
    expect(() => ids.range('2027-01-02', '2027-01-01', undefined)).toThrow(code('INVALID_ARGUMENT'));
  });
});
