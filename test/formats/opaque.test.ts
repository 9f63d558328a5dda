import { inspect } from 'node:util';
import fc from 'fast-check';
import { GeneratedId } from 'nestjs-idgen/core';
import { memoryStore } from 'nestjs-idgen/memory';
import { checkDeclarations } from '../../lib/core/settings.js';
import { BASE32 } from '../../lib/id/alphabets.js';
import { boot, failure, KEY, NEW_KEY } from './support.js';

const opaque = (...keys: unknown[]) => ({ prefix: 'x_', encoding: 'opaque', keys });
const INVALID_ID = failure('INVALID_ID');

// Made with Python's hmac and the openssl command, from the description in the manual. Issued IDs depend on them.
it.each([
  [KEY, 'order', '1588782941322871061', '1N706TQZ2B794Y65E5MWQ0DNG6'],
  [KEY, 'order', '0', '4QETSV23788E9D62D004784QS7'],
  [KEY, 'order', '9223372036854775807', '703MKVGSRGR7NXAF37AH6WCTHD'],
  [KEY, 'default', '1', '739W97KSKVF4RHEWM5D3E0DKDX'],
  ['schlüssel-schlüssel-schlüssel-schlüssel', 'größe', '1', '6NF4B8EDK5DW80YENVT84SB6CT'],
])('keeps its stored format %#', async (key, tag, number, text) => {
  const ids = await boot({ [tag]: opaque(key) });
  expect([ids.encode(number, tag), ids.decode('x_' + text, tag)]).toEqual(['x_' + text, number]);
});

it('reads back every number', async () => {
  const ids = await boot({ order: opaque(KEY) });
  const numbers = fc.bigInt(0n, 2n ** 63n - 1n);
  fc.assert(
    fc.property(numbers, (n) => ids.decode(ids.encode(n, 'order'), 'order') === String(n)),
    { seed: 1, numRuns: 1000 },
  );
});

it.each(['ordered', 'snowflake', 'timestamp', 'counter', 'segment'])(
  'hides the rising numbers of %s',
  async (strategy) => {
    const ids = await boot({ order: { strategy, ...opaque(KEY) } });
    const texts = [await ids.next('order'), ...(await ids.nextMany('order', 200))];
    const numbers = texts.map((text) => BigInt(ids.decode(text, 'order')));
    expect(numbers.every((n, at) => at === 0 || n > numbers[at - 1])).toBe(true);
    expect(new Set(texts.map((text) => text.slice(0, 10))).size).toBe(texts.length);
    expect(await ids.nextBigInt('order')).toBeGreaterThan(numbers.at(-1)!);
  },
);

it('refuses text with any one character changed, and the plain number', async () => {
  const ids = await boot({ order: opaque(KEY) });
  const id = await ids.next('order');
  const changed = [...id].flatMap((_, at) =>
    [...BASE32].map((digit) => id.slice(0, at) + digit + id.slice(at + 1)),
  );
  const number = ids.decode(id, 'order');
  for (const text of [
    ...changed.filter((text) => text !== id),
    id + '0',
    id.slice(0, -1),
    number,
    `x_${number}`,
  ]) {
    expect(() => ids.decode(text, 'order')).toThrow(INVALID_ID);
  }
});

it("refuses another tag's text, also where one declaration serves both", async () => {
  const ids = await boot({ order: opaque(KEY), user: opaque(KEY) }, { default: opaque(KEY) });
  const tags = ['order', 'user', 'a', 'b', undefined];
  for (const tag of tags) {
    const id = await ids.next(tag);
    expect(ids.normalizeId(id, tag)).toBe(id);
    for (const other of tags.filter((other) => other !== tag))
      expect(() => ids.decode(id, other)).toThrow(INVALID_ID);
  }
  expect(ids.parseId(await ids.next('user')).tag).toBe('user');
});

it('writes with the first key, and reads with all', async () => {
  const [before, during, after] = await Promise.all(
    [[KEY], [NEW_KEY, KEY], [NEW_KEY]].map((keys) => boot({ order: opaque(...keys) })),
  );
  const old = before.encode(7n, 'order');
  expect(during.decode(old, 'order')).toBe('7');
  expect(during.encode(7n, 'order')).toBe(after.encode(7n, 'order'));
  expect(during.normalizeId(old.toLowerCase(), 'order')).toBe(old);
  expect(() => after.decode(old, 'order')).toThrow(INVALID_ID);
});

it('takes keys as they come from the environment', async () => {
  const ids = await boot({ order: opaque(` ${KEY}\n`, undefined, '') });
  expect(ids.encode(7n, 'order')).toBe((await boot({ order: opaque(KEY) })).encode(7n, 'order'));
});

it.each([
  [{ encoding: 'opaque' }, /keys is missing/],
  [opaque(), /keys.0 is missing/],
  [opaque(undefined, KEY), /keys.0 is missing/],
  [opaque(KEY.slice(1)), /keys.0 .* at least 32 characters/],
  [opaque(KEY, KEY.slice(1) + ' '), /keys.1 .* at least 32 characters/],
  [opaque(Buffer.from(KEY)), /keys.0 must be text/],
  [{ encoding: 'opaque', keys: KEY }, /keys must be an array/],
  [{ encoding: 'opaque', key: KEY }, /no option "key"/],
  [{ keys: [KEY] }, /encoding must be 'opaque'/],
  [{ strategy: 'uuid', keys: [KEY] }, /no option "keys"/],
])('stops the boot for wrong keys, and does not show them %#', async (order, message) => {
  const error = await boot({ order }).catch((error) => error);
  expect(error).toEqual(failure('INVALID_OPTIONS', message));
  expect(inspect(error)).not.toContain(KEY.slice(2, 12));
});

it('shows no key in the settings or the service, and still tells two declarations apart', async () => {
  const generators = { order: opaque(KEY) };
  const settings = checkDeclarations({ generators }, [{ order: opaque(KEY) }]);
  const shown = inspect([settings, await boot(generators)], { depth: 7, showHidden: true });
  expect(shown).toMatch(/keys: \[\s*SecretKeyObject/);
  expect(shown).not.toMatch(new RegExp(`${KEY}|30 31 32 33`));
  expect(() => checkDeclarations({ generators }, [{ order: opaque(NEW_KEY) }])).toThrow(/declared twice/);
});

it("takes the text of a table's older rows, which holds no time", async () => {
  const ids = await boot({ order: { strategy: 'timestamp', ...opaque(KEY) } });
  expect(ids.normalizeId(ids.encode(5n, 'order'), 'order')).toBe(ids.encode(5n, 'order'));
});

it('lets no change of keys restart a count whose scope is an opaque ID', async () => {
  class Bill {
    @GeneratedId('bill', { scope: (bill) => bill.company }) number: string;
    @GeneratedId('shown', { scope: (bill) => bill.company }) shown: string;
    constructor(readonly company: string) {}
  }
  const serials = {
    bill: { strategy: 'serial', pattern: 'B-{seq}' },
    shown: { strategy: 'serial', pattern: '{scope}-{seq}' },
  };
  const store = memoryStore();
  const before = await boot({ ...serials, company: opaque(KEY) }, { store });
  const after = await boot({ ...serials, company: opaque(NEW_KEY, KEY) }, { store });
  const [old, fresh] = [before.encode(7n, 'company'), after.encode(7n, 'company')];
  expect(await before.assign(new Bill(old))).toMatchObject({ number: 'B-1', shown: `${old}-1` });
  expect(await after.assign([new Bill(fresh), new Bill(old)])).toMatchObject([
    { number: 'B-2' },
    { number: 'B-3' },
  ]);
  expect(await after.peek('bill', { scope: after.decode(fresh, 'company') })).toBe('B-4');
  for (const call of [
    () => after.next('bill', { scope: fresh }),
    () => after.raise('bill', 9, { scope: old }),
  ]) {
    await expect(call()).rejects.toEqual(failure('INVALID_ARGUMENT', /Give its number/));
  }
});
