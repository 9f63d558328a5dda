import { createHmac } from 'node:crypto';
import { inspect } from 'node:util';
import fc from 'fast-check';
import { GeneratedId } from 'nestjs-idgen/core';
import { memoryStore } from 'nestjs-idgen/memory';
import { code } from '../../lib/counters/code.js';
import { BASE32, DIGITS } from '../../lib/id/alphabets.js';
import { LAYOUTS } from '../../lib/id/layout.js';
import { Run } from '../../lib/id/run.js';
import { systemClock } from '../../lib/plumbing/clock.js';
import { bootApp } from '../support/app.js';
import { boot, failure, KEY, NEW_KEY } from './support.js';

const booking = { strategy: 'code', key: KEY } as const;
const GENERATORS = {
  booking,
  gift: { ...booking, prefix: 'Gift-', length: 14 },
  pin: { ...booking, alphabet: 'digits', length: ' 7 ' },
  long: { ...booking, length: 32 },
};
const VECTORS = [
  ['T0N3-DY1Q', 'BD56-HBY7'],
  ['Gift-X4VS-SRAD-DXN-AN9', 'Gift-02KQ-EA15-0F0-5CY'],
  ['1434-709', '4787-006'],
  ['333N-T5MP-8FWH-46FY-38TP-F8X6-SJV5-QWHD', 'K6ND-BDX6-BMYH-T8AR-WAGD-AT5V-TJBH-DGRW'],
];
const ALPHABETS = [
  { tag: 'booking', characters: BASE32 },
  { tag: 'pin', characters: DIGITS },
];

describe('issuing codes', () => {
  it('gives the same codes in every release', async () => {
    const ids = await boot(GENERATORS);
    const codes = await Promise.all(Object.keys(GENERATORS).map((tag) => ids.nextMany(tag, 2)));
    expect(codes).toEqual(VECTORS);
  });

  // The boot refuses spaces as small as these, but one of a million codes takes most of a minute.
  it.each([
    { alphabet: 'digits', length: 4, size: 1000 },
    { alphabet: 'base32', length: 3, size: 1024 },
  ])('gives each code of a small space once, and then no more: $alphabet', ({ size, ...options }) => {
    const run = new Run(1n, 1, size + 1);
    fc.assert(
      fc.property(fc.uuid(), fc.string({ minLength: 1 }), (key, tag) => {
        const format = code.format(code.options.parse({ key, ...options }), LAYOUTS.default, tag);
        const formatter = format.formatter({}, systemClock);
        const codes = Array.from({ length: size }, (_, at) => formatter.format(run, at));
        expect(new Set(codes).size).toBe(size);
        expect(codes.map(format.normalize)).toEqual(codes);
        expect(() => formatter.format(run, size)).toThrow(failure('COUNTER_EXHAUSTED'));
      }),
      { seed: 1, numRuns: 3 },
    );
  });

  it('stops at a full space, and goes on with a greater length', async () => {
    const store = memoryStore();
    const ids = await boot(GENERATORS, { store });
    await ids.raise('pin', 999_998);
    const calls = await Promise.allSettled([1, 2, 3].map(() => ids.next('pin')));
    expect(calls.map(({ status }) => status)).toEqual(['fulfilled', 'fulfilled', 'rejected']);
    await expect(ids.next('pin')).rejects.toEqual(failure('COUNTER_EXHAUSTED', /1000000 codes.*length/));
    const longer = await boot({ pin: { ...GENERATORS.pin, length: 8 } }, { store });
    expect(await longer.next('pin')).toMatch(/^\d{4}-\d{4}$/);
  });

  it('counts each tag by itself, over all apps, also under the option default', async () => {
    const store = memoryStore();
    const apps = [await boot({}, { store, default: booking }), await boot({}, { store, default: booking })];
    const calls = apps.flatMap((ids) => ['a', 'b'].map((tag) => ids.nextMany(tag, 50)));
    expect(new Set((await Promise.all(calls)).flat()).size).toBe(200);
    expect((await apps[0].counters('b')).counters).toEqual([{ scope: '', period: '', next: '101' }]);
  });

  it('works with peek, assign, encode and decode', async () => {
    class Booking {
      @GeneratedId('booking') reference: string;
    }
    const ids = await boot(GENERATORS);
    const next = await ids.peek('booking');
    expect(await ids.assign(new Booking())).toEqual({ reference: next });
    expect([ids.encode(next, 'booking'), ids.decode(next.toLowerCase(), 'booking')]).toEqual([next, next]);
    expect(ids.stats().issued.code).toBe(1);
  });

  it('refuses what a code cannot do, and takes no number for it', async () => {
    const ids = await boot(GENERATORS);
    for (const call of [
      () => ids.next('pin', { scope: 'a' }),
      () => ids.next('pin', { atLeast: 5 }),
      () => ids.peek('pin', { scope: 'a' }),
      () => ids.raise('pin', 5, { scope: 'a' }),
      () => ids.counters('pin', { scope: 'a' }),
      () => ids.forget('pin', { scope: 'a' }),
      () => ids.audit('pin', []),
      () => ids.nextBigInt('pin'),
      () => ids.nextNumber('pin'),
      async () => ids.nextSync('pin'),
      async () => ids.parseId(VECTORS[2][0], 'pin'),
    ]) {
      await expect(call()).rejects.toEqual(failure('WRONG_STRATEGY', /code/));
    }
    await expect(ids.nextMany('pin', 10_001)).rejects.toEqual(failure('INVALID_ARGUMENT', /at most 10000/));
    await expect(ids.raise('pin', '4072958')).rejects.toEqual(failure('INVALID_ARGUMENT', /takes no code/));
    expect(await ids.next('pin')).toBe(VECTORS[2][0]);
  });
});

describe('reading codes', () => {
  it.each(ALPHABETS)('catches any wrong character, and any swap: $tag', async ({ tag, characters }) => {
    const ids = await boot(GENERATORS);
    const isRead = (text: string) => {
      try {
        return Boolean(ids.normalizeId(text, tag));
      } catch {
        return false;
      }
    };
    for (const issued of await ids.nextMany(tag, 20)) {
      const text = issued.replaceAll('-', '');
      const slips = [...text].flatMap((own, at) => [
        ...[...characters, ''].map((other) => text.slice(0, at) + other + text.slice(at + 1)),
        text.slice(0, at) + text.charAt(at + 1) + own + text.slice(at + 2),
      ]);
      expect([...new Set(slips)].filter(isRead)).toEqual([text]);
    }
  });

  it('reads a code as people type it', async () => {
    const ids = await boot(GENERATORS);
    const ways: Record<string, string[]> = { '0': [...'0Oo'], '1': [...'1IiLl'], '-': ['', ' ', '–', ' - '] };
    for (const tag of Object.keys(GENERATORS)) {
      for (const issued of await ids.nextMany(tag, 10)) {
        const typed = [...issued].map((one) =>
          fc.constantFrom(...(ways[one] ?? [one.toLowerCase(), one.toUpperCase(), ` ${one}\u00a0`])),
        );
        for (const parts of fc.sample(fc.tuple(...typed), { seed: 1, numRuns: 5 }))
          expect(ids.normalizeId(parts.join(''), tag)).toBe(issued);
      }
    }
  });

  it('refuses another prefix, and a letter outside the alphabet with any check character', async () => {
    const ids = await boot(GENERATORS);
    expect(() => ids.normalizeId(VECTORS[1][0].replace('Gift', 'Card'), 'gift')).toThrow(
      failure('INVALID_ID'),
    );
    for (const last of BASE32)
      expect(() => ids.normalizeId(`0000-0UU${last}`, 'booking')).toThrow(failure('INVALID_ID'));
  });

  it('refuses a missing prefix, a number, and other text', async () => {
    const ids = await boot(GENERATORS);
    const [gift, pin] = [VECTORS[1][0], VECTORS[2][0]];
    expect(() => ids.normalizeId(gift.slice('Gift-'.length), 'gift')).toThrow(failure('INVALID_ID'));
    for (const wrong of ['', '-', Number(pin.replace('-', '')), `${pin}!`, pin + ' '.repeat(1000)])
      expect(() => ids.normalizeId(wrong, 'pin')).toThrow(failure('INVALID_ID'));
  });
});

describe('the settings of a code', () => {
  it.each([
    [{ key: undefined }, /booking\.key is missing or empty/],
    [{ key: ' ' }, /booking\.key is missing or empty/],
    [{ key: 'hunter2' }, /^(?!.*hunter2).*booking\.key is too short/],
    [{ length: 4 }, /length must be at least 5/],
    [{ length: 6, alphabet: 'digits' }, /length must be at least 7/],
    [{ gapless: true }, /has no option "gapless"/],
  ])('refuses %j', (options, message) =>
    expect(boot({ booking: { ...booking, ...options } })).rejects.toEqual(
      failure('INVALID_OPTIONS', message),
    ),
  );

  it.each([
    [{ key: NEW_KEY }, /another key\. .*another prefix or length/],
    [{ alphabet: 'digits' }, /another alphabet/],
    [{ strategy: 'serial', key: undefined, pattern: '0000-{seq:4}' }, /That could repeat IDs/],
  ])('refuses a deploy with %j, which could repeat a code', async (change, message) => {
    const store = memoryStore();
    await (await boot({ booking }, { store })).next('booking');
    const changed = JSON.parse(JSON.stringify({ ...booking, ...change }));
    await expect(boot({ booking: changed }, { store })).rejects.toEqual(failure('STATE_MISMATCH', message));
  });

  it('takes another key with another prefix or length, and never with an earlier one', async () => {
    const store = memoryStore();
    const deploy = async (change: object) =>
      (await boot({ booking: { ...booking, ...change } }, { store })).next('booking');
    for (const change of [{}, { key: NEW_KEY, prefix: 'B-' }, { key: NEW_KEY, length: 9 }, {}])
      await deploy(change);
    await expect(deploy({ length: 9 })).rejects.toEqual(failure('STATE_MISMATCH'));
  });

  it('keeps the key out of logs, errors and the ledger', async () => {
    const store = memoryStore();
    const { ids, logs, close } = await bootApp({ store, generators: { booking } });
    await ids.getId('booking');
    const refusal = await boot({ booking: { ...booking, key: NEW_KEY } }, { store }).catch((error) => error);
    const rows = await store.ledger.list('', { limit: 100 });
    const shown = inspect([logs, refusal, rows, ids, ids.describe('booking')], { depth: 20 });
    await close();
    const derived = (purpose: string) =>
      createHmac('sha256', KEY).update(`nestjs-idgen code 1:${purpose}`).digest('hex').slice(0, 16);
    expect(shown).toContain(`fingerprint ${derived('fingerprint')}`);
    expect(shown).not.toContain(derived('cipher'));
    for (const key of [KEY, NEW_KEY]) expect(shown).not.toContain(key.slice(0, 12));
  });
});
