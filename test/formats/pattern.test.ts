import fc from 'fast-check';
import { localTime, parsePattern, type PatternOptions, readDate } from '../../lib/id/pattern/index.js';
import { Run } from '../../lib/id/run.js';

fc.configureGlobal({ seed: 1 });

const timeOf = (date: string) => readDate(date, 'UTC');
const argumentError = (message: RegExp) =>
  expect.objectContaining({ code: 'INVALID_ARGUMENT', message: expect.stringMatching(message) });

function print(options: PatternOptions, date = '2027-03-09T14:05', number = 7n, call = {}) {
  return parsePattern(options)
    .formatter(call)
    .format(new Run(number, 1, 1, timeOf(date)), 0) as string;
}

describe('what a pattern prints, and the period it counts in', () => {
  const april = { fiscalYearStart: '04-01' };
  it.each<[PatternOptions, string, string, string?, string?]>([
    // The labels and tokens of these six are in stored keys and rows.
    [{ pattern: 'A{seq}' }, '2027-03-09', 'A7'],
    [{ pattern: '{yy}/{ seq : 3 }' }, '2027-03-09', '27/007', 'yyyy', '2027'],
    [{ pattern: '{MM.yyyy}-{seq}' }, '2027-03-09', '03.2027-7', 'MM', '202703'],
    [{ pattern: 'INV-{yyyyMMdd}-{seq:6}' }, '2027-03-09', 'INV-20270309-000007', 'dd', '20270309'],
    [{ pattern: '{seq}{yyMMddHH}' }, '2027-03-09T14:05', '727030914', 'HH', '2027030914'],
    [{ pattern: '{yy-MM-dd HH:mm}#{seq}' }, '2027-03-09T14:05', '27-03-09 14:05#7', 'mm', '202703091405'],
    [{ pattern: '{FY}-{FYE:2}/{seq}', ...april }, '2027-03-31T23:59', '2026-27/7', 'FY', '2026'],
    [{ pattern: '{FY:2}-{FYE}/{seq}', ...april }, '2027-04-01', '27-2028/7', 'FY', '2027'],
    [{ pattern: '{FY}/{seq}', fiscalYearStart: '04-06' }, '2027-04-05', '2026/7', 'FY', '2026'],
    [{ pattern: '{FY}-{FYE}/{seq}', fiscalYearStart: '01-01' }, '2027-04-05', '2027-2027/7', 'yyyy', '2027'],
    [{ pattern: '{yyyy}Q{Q}-{seq}' }, '2027-10-01', '2027Q4-7', 'Q', '20274'],
    [{ pattern: '{FY}Q{Q}-{seq}', ...april }, '2027-03-09', '2026Q4-7', 'FQ', '20264'],
    [{ pattern: '{GGGG}-W{WW}-{seq}' }, '2027-01-03', '2026-W53-7', 'WW', '2026053'],
    [{ pattern: '{GG}{WW}-{seq}' }, '2024-12-30', '2501-7', 'WW', '2025001'],
    [{ pattern: '{GG}{WW}-{seq}', reset: 'year' }, '2024-12-30', '2501-7', 'GGGG', '2025'],
    [{ pattern: '{yyyyMM}-{seq}', reset: 'year' }, '2027-03-09', '202703-7', 'yyyy', '2027'],
    [{ pattern: '{yyyyMM}-{seq}', reset: 'year', ...april }, '2027-03-09', '202703-7', 'FY', '2026'],
    [{ pattern: '{yyyyMMdd}-{seq}', reset: 'week' }, '2027-03-09', '20270309-7', 'WW', '2027010'],
    [{ pattern: '{MM}-{seq}', reset: 'never' }, '2027-03-09', '03-7'],
  ])('%j on %s', (options, date, text, token = undefined, period = undefined) => {
    const { reset, matches } = parsePattern(options);
    expect([print(options, date), reset?.token, reset?.periodOf(timeOf(date))]).toEqual([
      text,
      token,
      period,
    ]);
    expect(matches(text)).toBe(true);
  });

  it('follows the time of each run', () => {
    const formatter = parsePattern({ pattern: '{yy}-{seq}' }).formatter({});
    const texts = ['2027-01-01', '2026-01-01'].map((date) =>
      formatter.format(new Run(1n, 2, 9, timeOf(date)), 1),
    );
    expect(texts).toEqual(['27-3', '26-3']);
  });

  it.each<PatternOptions>([
    ...['{yyyy}', '{yyQ}', '{yyMM}', '{GGWW}', '{GG}', '{yyMMdd}'].map((date) => ({
      pattern: `${date}{seq}`,
    })),
    ...['{FY}', '{FY}{Q}'].map((date) => ({ pattern: `${date}{seq}`, fiscalYearStart: '11-28' })),
  ])('has labels that rise, and change at the start of a period, for %j', (options) => {
    const { periodOf, startOf, longestMs } = parsePattern(options).reset!;
    const wrong = [];
    let [last, since] = [periodOf('199912310000'), Date.UTC(2000, 0)];
    for (let ms = since; ms < Date.UTC(2030, 0); ms += 86_400_000) {
      const time = new Date(ms).toISOString().replace(/\D/g, '').slice(0, 12);
      const period = periodOf(time);
      if (period === last) continue;
      if (
        period < last ||
        period.length !== last.length ||
        startOf(period) !== time ||
        ms - since > longestMs
      )
        wrong.push(time);
      [last, since] = [period, ms];
    }
    expect(wrong).toEqual([]);
  });
});

it.each<[PatternOptions, string, RegExp]>([
  [{ pattern: '{MM}-{seq}' }, 'pattern', /each month, but prints 2019-01-01 and 2020-01-01 alike/],
  [{ pattern: '{yyyy}{dd}-{seq}' }, 'pattern', /would come again/],
  [{ pattern: '{yyyyMMdd}{mm}-{seq}' }, 'pattern', /would come again/],
  [{ pattern: '{yyyy}-W{WW}-{seq}' }, 'pattern', /its own year, \{GGGG\}/],
  [{ pattern: '{GGGG}{MM}-{seq}' }, 'pattern', /would come again/],
  [{ pattern: '{Q}-{seq}' }, 'pattern', /would come again/],
  [{ pattern: '{seq}', reset: 'year' }, 'pattern', /would come again/],
  [{ pattern: '{yyyyMMdd}-{seq}', reset: 'hour' }, 'pattern', /would come again/],
  [{ pattern: '{yyyyMM}-{seq}', reset: 'week' }, 'pattern', /would come again/],
  [{ pattern: '{yyyy}-{seq}', fiscalYearStart: '04-01' }, 'pattern', /fiscal year as \{FY\}/],
  [{ pattern: '{FY}{MM}-{seq}', fiscalYearStart: '04-06' }, 'pattern', /would come again/],
  [{ pattern: '{FY}-{seq}' }, 'fiscalYearStart', /is missing/],
  [{ pattern: '{brnach}-{seq}', values: ['branch'] }, 'pattern', /unknown part "\{brnach\}"/],
  [{ pattern: '{seq}', values: ['branch'] }, 'values', /no \{branch\}/],
  [{ pattern: '{MM}-{seq}', values: ['MM'] }, 'values', /not a part of patterns/],
  [{ pattern: '{branch}{yy}{seq}', values: ['branch'] }, 'pattern', /between \{branch\} and \{seq\}/],
  [{ pattern: '{branch}0{scope}-{seq}', values: ['branch'] }, 'pattern', /between \{branch\} and \{scope\}/],
  [{ pattern: '{seq}{check}' }, 'check', /is missing/],
  [{ pattern: '{seq}', check: 'luhn' }, 'pattern', /\{check\} exactly once/],
])('refuses %j', (options, option, message) => {
  expect(() => parsePattern(options)).toThrow(
    expect.objectContaining({ option, message: expect.stringMatching(message) }),
  );
});

describe('values', () => {
  const options = { pattern: '{scope}-{branch}/{seq}', values: ['branch'] };
  const withBranch = (branch: unknown, scope = 'A') =>
    print(options, undefined, 7n, { scope, values: { branch } });

  it('stay text', () => {
    expect([' {seq}$& ', 12, 12n, 'a/b'].map((branch) => withBranch(branch))).toEqual([
      'A-{seq}$&/7',
      'A-12/7',
      'A-12/7',
      'A-a/b/7',
    ]);
  });

  it('are printed in one spelling', () => expect(withBranch('e\u0301')).toBe('A-\u00e9/7'));

  it.each(['a\nb', 'a\u2028b', '\ud800'])('refuses the scope %j', (scope) => {
    expect(() => print({ pattern: '{seq}' }, undefined, 7n, { scope })).toThrow(argumentError(/printable/));
  });

  it('must not hold the separator that tells them from the scope', () => {
    expect(withBranch('C', 'A-B')).toBe('A-B-C/7');
    expect(() => withBranch('B-C', 'A')).toThrow(argumentError(/must not hold "-"/));
  });

  it('may hold anything where no counter depends on it', () => {
    const call = { values: { a: 'x-1', b: '2-y' } };
    expect(print({ pattern: '{a}{b}-{a}-{seq}', values: ['a', 'b'] }, undefined, 7n, call)).toBe(
      'x-12-y-x-1-7',
    );
  });

  it.each([undefined, null, '', ' ', 'a\nb', '\ud800', 'x'.repeat(129), 1.5, 2 ** 53, {}])(
    'refuses value %#',
    (branch) => {
      expect(() => withBranch(branch)).toThrow(argumentError(/branch/));
    },
  );

  it('refuses a name that is not declared, and a missing scope', () => {
    const { formatter } = parsePattern(options);
    expect(() => formatter({ scope: 'A', values: { branch: 'B', brnach: 'B' } })).toThrow(
      argumentError(/brnach/),
    );
    expect(() => formatter({ values: { branch: 'B' } })).toThrow(argumentError(/\{scope\}/));
  });
});

describe('check digits', () => {
  it.each([
    ['luhn', 7992739871n, '3'], // the usual worked example of the Luhn algorithm
    ['luhn', 411111111111111n, '1'], // Visa's test card number
    ['mod97-10', 794n, '44'], // the example in ISO/IEC 7064
    ['damm', 572n, '4'],
    ['verhoeff', 236n, '3'],
  ] as const)('%s of %s is %s', (check, number, digits) => {
    expect(print({ pattern: 'N-{seq}/{check}', check }, undefined, number)).toBe(`N-${number}/${digits}`);
  });

  it('writes mod 97-10 from 02 to 98', () => {
    const formatter = parsePattern({ pattern: '{seq}{check}', check: 'mod97-10' }).formatter({});
    for (let n = 1n; n <= 97n; n++) {
      expect(formatter.format(new Run(n, 1, 1), 0)).toBe(String(n * 100n + 98n - ((n * 100n) % 97n)));
    }
  });

  it('gives the check digits of the example IBAN GB82 WEST 1234 5698 7654 32', () => {
    expect(
      print({ pattern: '{check} 3214282912345698{seq}1611', check: 'mod97-10' }, undefined, 765432n),
    ).toMatch(/^82 /);
  });

  it.each(['luhn', 'mod97-10', 'damm', 'verhoeff'] as const)('%s catches every wrong digit', (check) => {
    for (const pattern of [
      '{scope}/{yy}/{seq:4}{check}',
      '{check}{seq:4}-{scope}',
      '{seq}-{check}-{scope}{yy}',
    ]) {
      const text = print({ pattern, check }, undefined, 90210n, { scope: 'B-52' });
      const { matches } = parsePattern({ pattern, check });
      const typos = [...text.matchAll(/\d/g)].flatMap(({ index }) =>
        [...'0123456789'].map((digit) => text.slice(0, index) + digit + text.slice(index + 1)),
      );
      expect(new Set(typos.filter(matches))).toEqual(new Set([text]));
    }
  });
});

it('never prints one text for two counters or numbers', () => {
  const dates = ['{yy}', '{MM}', '{dd}', '{FY:2}', '{GG}', '{WW}', '{Q}'];
  const parts = fc.shuffledSubarray([...dates, '{scope}', '{a}', '{b}', '{check}'], { maxLength: 4 });
  const glue = fc.array(fc.constantFrom('', '-', '-', '1', '/', '-1'), { minLength: 5, maxLength: 5 });
  const reset = fc.constantFrom(undefined, undefined, 'never', 'year', 'month', 'week');
  const start = fc.constantFrom(undefined, '01-01', '04-01', '12-28');
  const texts = ['1', '11', '1-1', '1/1', '1-11', '1-1-1'];
  const days = [
    '2010-01-01',
    '2010-12-27',
    '2010-12-31',
    '2011-01-01',
    '2040-01-01',
    '2040-04-01',
    '2040-12-31',
  ].map(timeOf);
  let accepted = 0;
  fc.assert(
    fc.property(parts, fc.nat(4), glue, reset, start, (chosen, at, glues, reset, fiscalYearStart) => {
      const pattern = chosen
        .toSpliced(at, 0, '{seq}')
        .map((part, i) => part + glues[i])
        .join('');
      const has = (name: string) => pattern.includes(`{${name}}`);
      const values = ['a', 'b'].filter(has);
      let parsed;
      try {
        parsed = parsePattern({
          pattern,
          reset,
          fiscalYearStart,
          values,
          check: has('check') ? 'luhn' : undefined,
        });
      } catch (error) {
        return error instanceof SyntaxError;
      }
      accepted++;
      const owners = new Map<string, string>();
      const choices = (name: string) => (has(name) ? texts : ['']);
      const calls = choices('scope').flatMap((scope) =>
        choices('a').flatMap((a) =>
          choices('b').map((b) => ({ scope, values: { ...(a && { a }), ...(b && { b }) } })),
        ),
      );
      for (const call of calls) {
        let formatter;
        try {
          formatter = parsed.formatter(call);
        } catch (error) {
          expect(error).toEqual(argumentError(/must not hold/));
          continue;
        }
        for (const day of days) {
          for (const number of [1n, 11n, 111n]) {
            const text = formatter.format(new Run(number, 1, 1, day), 0) as string;
            const owner = [call.scope, parsed.reset?.periodOf(day), number].join();
            if ((owners.get(text) ?? owner) !== owner || !parsed.matches(text)) return false;
            owners.set(text, owner);
          }
        }
      }
      return true;
    }),
    { numRuns: 1000 },
  );
  expect(accepted).toBeGreaterThan(200);
});

describe('local times', () => {
  it.each([
    ['2027-03-31T18:29:59Z', 'Asia/Kolkata', '202703312359'],
    ['2027-03-31T18:30:00Z', 'Asia/Kolkata', '202704010000'],
    ['2027-01-01T00:00:00+01:00', 'America/New_York', '202612311800'],
    [new Date('2027-07-01T00:00:00Z'), 'Europe/Berlin', '202707010200'],
    ['2026-12-31T23:30Z', 'Europe/Berlin', '202701010030'],
    ['2026-12-31T23:30:00-0530', 'UTC', '202701010500'],
    ['2026-12-31 23:30:00.123456-01', 'UTC', '202701010030'],
    ['2026-12-31 23:30:00', 'Asia/Tokyo', '202612312330'],
    [' 2027-01-01 ', 'America/New_York', '202701010000'],
    ['2027-01-01T23:30:15.5', 'Asia/Tokyo', '202701012330'],
  ])('reads %s in %s', (date, zone, time) => expect(readDate(date, zone)).toBe(time));

  it.each([
    '2027-02-30',
    '01/02/2027',
    '',
    '0227-01-01',
    '3027-01-01',
    1798761600000,
    null,
    new Date(NaN),
    new Date(8e15),
    new Date(-1.26e14),
  ])('refuses date %#', (date) =>
    expect(() => readDate(date, 'UTC')).toThrow(argumentError(/^date must be/)),
  );

  it('refuses an unknown zone', () => expect(() => localTime(0, 'Mars/Olympus')).toThrow(RangeError));
});
