// Payment references, months without padding or by name, values of a fixed width, and reading a number back.
import fc from 'fast-check';
import { memoryStore } from 'nestjs-idgen/memory';
import { mayOverlap, parsePattern } from '../../lib/id/pattern/index.js';
import { boot, refusal } from '../redis/server.js';

const open = async (t: object) =>
  (await boot({ store: memoryStore(), generators: { t: { strategy: 'serial', timeZone: 'UTC', ...t } } }))
    .ids;

// Examples that the standards' bodies and banks publish.
it.each([
  ['iso11649', 'RF{check}{seq}', '539007547034', 'RF18539007547034'],
  ['iso11649', 'RF{check} {seq} 231', '2348', 'RF71 2348 231'],
  ['iso11649', 'RF{check}G72UUR{seq}', '1', undefined],
  ['belgian', '+++090/9337/{seq:3}{check}+++', '554', '+++090/9337/55493+++'],
  ['belgian', '{seq:10}{check}', '97', '000000009797'],
  ['finnish', '{seq:3}{check}', '123456', '1234561'],
  ['finnish', '{seq:3}{check}', '123', '1232'],
  ['swiss', '210000000{seq:17}{check}', '313947143000901', '210000000003139471430009017'],
  ['mod11', '{seq}{check}', '12345678', '123456785'],
  ['mod11', '{seq}{check}', '6', '6-'],
])('prints a %s reference as %s', async (check, pattern, start, expected) => {
  const ids = await open({ pattern, check, start });
  const text = await ids.next('t');
  if (expected) expect(text).toBe(expected);
  if (check === 'iso11649') {
    const moved = (text.slice(4) + text.slice(0, 4)).replaceAll(' ', '');
    expect(BigInt([...moved].map((character) => parseInt(character, 36)).join('')) % 97n).toBe(1n);
  }
  expect(ids.parseSerial(text, 't').sequence).toBe(start);
  const wrong = text.replace(/\d(?=\D*$)/, (digit: string) => String((Number(digit) + 1) % 10));
  expect(() => ids.normalizeId(wrong, 't')).toThrow(/not an ID/);
});

it.each([
  [{ pattern: '{seq}{check}', check: 'iso11649' }, /must begin with RF\{check\}/],
  [{ pattern: 'RF{check}-{seq}', check: 'iso11649' }, /up to 21 letters and digits/],
  [{ pattern: '{seq:9}{check}', check: 'belgian' }, /has 10 digits/],
  [{ pattern: '{seq:19}{check}', check: 'swiss' }, /has 26 digits/],
  [{ pattern: '{yy}{M}{seq}' }, /needs a separator .* \{M\} and \{seq\}/],
  [{ pattern: '{scope}J{MMM}{seq}', reset: 'never' }, /another separator than "J"/],
  [{ pattern: '{scope}-{check}{seq}', check: 'mod11' }, /another separator than "-"/],
  [{ pattern: 'INVOICE/{yyyy}/{seq:5}', maxLength: 16 }, /18 characters, and the limit is 16/],
  [{ pattern: '{seq}', chronological: true }, /chronological needs gapless/],
])('refuses %j at boot', async (options, message) => {
  await expect(open(options)).rejects.toEqual(refusal('INVALID_OPTIONS', message));
});

it('issues no reference that has outgrown its length', async () => {
  const ids = await open({
    pattern: '{customer:8}{seq:2}{check}',
    values: ['customer'],
    check: 'belgian',
    start: 99,
  });
  expect(await ids.next('t', { values: { customer: 42 } })).toBe('000000429931');
  await expect(ids.next('t', { values: { customer: 42 } })).rejects.toEqual(
    refusal('COUNTER_EXHAUSTED', /10 digits/),
  );
  for (const customer of ['A1', 123_456_789])
    await expect(ids.next('t', { values: { customer } })).rejects.toEqual(
      refusal('INVALID_ARGUMENT', /up to 8 digits/),
    );
});

it.each([
  ['{yyyy}/{M}/{seq}', '2027-03-09', '2027/3/1', '202703'],
  ['{yyyy}/{M}/{seq}', '2027-11-09', '2027/11/1', '202711'],
  ['{seq:3}{MMM}{yy}', '2027-03-09', '001Mar27', '202703'],
  ['{FY:2}-{FYE:2}/{seq}', '2027-03-09', '26-27/1', '2026'],
  ['{GG}W{WW}-{seq}', '2027-01-01', '26W53-1', '2026053'],
  ['{yyMMdd HH:mm}-{seq}', '2028-02-29T23:59', '280229 23:59-1', '202802292359'],
])('prints %s on %s, and reads its period back', async (pattern, date, text, period) => {
  const ids = await open({ pattern, ...(pattern.includes('FY') && { fiscalYearStart: '04-01' }) });
  expect(await ids.next('t', { date })).toBe(text);
  expect(ids.parseSerial(` ${text} `, 't')).toEqual({ sequence: '1', period, values: {} });
  expect((await ids.counters('t')).counters).toEqual([{ scope: '', period, next: '2' }]);
});

it('reads the scope and the values, and refuses a date that does not exist', async () => {
  const ids = await open({ pattern: '{scope}/{till}/{yyyyMMdd}/{seq}', values: ['till'] });
  expect(ids.parseSerial('a/b/T1/20270228/9007199254740993', 't')).toEqual({
    sequence: '9007199254740993',
    period: '20270228',
    scope: 'a/b',
    values: { till: 'T1' },
  });
  for (const text of ['a/T1/20270229/1', 'a/T1/20271301/1', 'a/T1/20270101/01', 5])
    expect(() => ids.parseSerial(text as string, 't')).toThrow(refusal('INVALID_ID'));
  expect(() => ids.parseSerial('1', 'other')).toThrow(refusal('WRONG_STRATEGY'));
});

it('reads back all that an accepted pattern prints, and its shape holds that text', () => {
  const parts = [
    '{yyyy}',
    '{yy}',
    '{FY:2}',
    '{Q}',
    '{M}',
    '{MM}',
    '{MMM}',
    '{dd}',
    '{v}',
    '{w:3}',
    '{scope}',
    '{check}',
    '-',
    '/',
    'J',
    '1',
  ];
  const texts = fc.stringMatching(/^[a-zJ0-9]{1,4}$/);
  let accepted = 0;
  const property = fc.property(
    fc
      .shuffledSubarray(parts, { maxLength: 7 })
      .chain((some) => fc.shuffledSubarray([...some, '{seq:2}'], { minLength: some.length + 1 })),
    fc.date({ min: new Date('2001-01-01'), max: new Date('2089-01-01'), noInvalidDate: true }),
    fc.bigInt(1n, 10n ** 6n),
    fc.tuple(texts, texts),
    (pieces, date, sequence, [scope, v]) => {
      const check = pieces.includes('{check}') ? 'mod11' : undefined;
      const options = {
        pattern: pieces.join(''),
        values: ['v', 'w'],
        mayOmitValues: true,
        fiscalYearStart: '04-06',
        check,
      } as const;
      let pattern, text;
      const localTime = `${date.toISOString().replace(/\D/g, '').slice(0, 8)}0000`;
      try {
        pattern = parsePattern(options);
        text = String(
          pattern
            .formatter({ scope, values: { v, w: 7 } })
            .format({ localTime, at: () => sequence } as any, 0),
        );
      } catch {
        return;
      }
      accepted++;
      const shown = pattern.read(text)!;
      expect([shown.sequence, pattern.reset?.periodOf(shown.localTime)]).toEqual([
        sequence,
        pattern.reset?.periodOf(localTime),
      ]);
      expect([pattern.print(shown), mayOverlap(pattern.shape, text)]).toEqual([text, true]);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 600 });
  expect(accepted).toBeGreaterThan(100);
});
