import fc from 'fast-check';
import { bitScheme } from '../../lib/id/scheme.js';
import { toWords } from '../../lib/id/words.js';
import { readLayout } from '../../lib/options/layout.js';
import { boot, failure } from './support.js';

fc.configureGlobal({ seed: 1, numRuns: 2000 });

const MAX = 2n ** 63n - 1n;
const UUID = '019b76da-a800-7000-8000-033d98e11314';
const ids = await boot({
  decimal: { prefix: 'd_' },
  base32: { prefix: 'oil_', encoding: 'base32' },
  base62: { strategy: 'counter', encoding: 'base62' },
  file: { strategy: 'uuid', prefix: 'f_' },
  invoice: { strategy: 'serial', pattern: 'N{seq:3}{check}', check: 'luhn' },
});
/** Any number, and those next to the edge of a 32-bit word. */
const numbers = fc.oneof(
  fc.bigInt(0n, MAX),
  fc.tuple(fc.bigInt(1n, 2n ** 31n - 1n), fc.bigInt(-2n, 2n)).map(([high, off]) => (high << 32n) + off),
);

it.each([
  [undefined, '1588782941322871061', '1588782941322871061'],
  ['decimal', '1588782941322871061', 'd_1588782941322871061'],
  ['base32', '1588782941322871061', 'oil_1C33XNBDC008N'],
  ['base62', '1588782941322871061', '1tMdqdqWPif'],
  ['file', UUID, `f_${UUID}`],
  ['invoice', 'N0018', 'N0018'],
])('goes between the stored form and the text of %s', (tag, stored, text) => {
  expect([ids.encode(stored, tag), ids.decode(text, tag)]).toEqual([text, stored]);
});

it.each(['decimal', 'base32', 'base62'])('reads back every number in %s, and none above 2^63 - 1', (tag) => {
  fc.assert(fc.property(numbers, (n) => ids.decode(ids.encode(n, tag), tag) === String(n)));
  const above = {
    decimal: ['d_9223372036854775808', 'd_9999999999999999999'],
    base32: ['oil_8000000000000', 'oil_G000000000001'],
    base62: ['AzL8n0Y58m8', 'zzzzzzzzzzz'],
  };
  for (const text of above[tag]!) expect(() => ids.decode(text, tag)).toThrow(failure('INVALID_ID'));
});

it('encodes a safe number', () => expect(ids.encode(7, 'decimal')).toBe('d_7'));

it.each([-1n, MAX + 1n, 2 ** 53, 1.5, '', '-1', '07', 'd_7', null, undefined, {}])(
  'does not encode value %#',
  (value) => {
    for (const tag of ['decimal', 'file', 'invoice'])
      expect(() => ids.encode(value as any, tag)).toThrow(failure('INVALID_ID'));
  },
);

it.each([7, 7n, '7', 'd_', 'd_07', 'd_7 ', 'd_٧', null, UUID, 'N0019'])(
  'does not decode value %#',
  (value) => {
    for (const tag of ['decimal', 'file', 'invoice'])
      expect(() => ids.decode(value as any, tag)).toThrow(failure('INVALID_ID'));
  },
);

it("reads Crockford's look-alike letters, and leaves the prefix alone", () => {
  expect(ids.normalizeId('oil_IC33xnbdcOo8N', 'base32')).toBe('oil_1C33XNBDC008N');
  expect(ids.decode('oil_0000000000iLl', 'base32')).toBe(String(32 * 32 + 32 + 1));
  expect(() => ids.decode('oil_000000000000U', 'base32')).toThrow(failure('INVALID_ID'));
});

it.each([
  'default',
  'safe-integer',
  { timeBits: 30, shardBits: 20, sequenceBits: 10, partitionBits: 3 },
  { timeBits: 31, shardBits: 10, sequenceBits: 22 },
  { timeBits: 52, shardBits: 3, sequenceBits: 1 },
])('splits a number of the layout %j as bigint arithmetic does', (given) => {
  const layout = readLayout(given);
  const scheme = bitScheme(layout);
  const [partitions, sequences, shards] = [scheme.partitions, scheme.sequences, scheme.shards].map(BigInt);
  fc.assert(
    fc.property(
      numbers.map((n) => n & scheme.maxId),
      (n) => {
        expect(scheme.decompose(toWords(n))).toEqual({
          timestamp: Number(n / partitions / sequences / shards) + layout.epochMs,
          shard: Number((n / partitions / sequences) % shards),
          sequence: Number((n / partitions) % sequences),
          partition: Number(n % partitions),
        });
      },
    ),
    { numRuns: 500 },
  );
});
