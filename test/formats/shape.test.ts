import fc from 'fast-check';
import { counterForm, mayOverlap, parsePattern } from '../../lib/id/pattern/index.js';

const formOf = (pattern: string, more = {}) => parsePattern({ pattern, ...more });

it('keeps the stored form of shapes and spaces', () => {
  const more = { values: ['branch'], check: 'mod97-10', fiscalYearStart: '04-01', reset: 'year' };
  expect(formOf('INV/{scope}/{branch}/{FY:2}{MM}-{seq:5}{check}', more)).toMatchObject({
    shape: 'INV/{t}/{t}/{d2}{d2}-{n5}{d2}',
    space: 'INV/{scope}/{value}/{FY:2}{MM}-{seq}{check2}{reset FY 04-01}',
  });
  expect((['decimal', 'base32', 'base62', 'opaque'] as const).map((name) => counterForm('t_', name))).toEqual(
    [
      { shape: 't_{n1}', space: 't_{seq}' },
      { shape: 't_{c13}', space: 't_{base32}' },
      { shape: 't_{a11}', space: 't_{base62}' },
      { shape: 't_{c26}', space: 't_{opaque}' },
    ],
  );
});

it.each([
  ['INV-2027-{seq:4}', 'INV-{yyyy}-{seq:4}', true],
  ['INV-2027-{seq:4}', 'INV-2028-{seq:4}', false],
  ['INV-{seq}', 'INV-{yyyy}-{seq}', false],
  ['INV-{seq:4}', 'INV-{yyyy}{seq:4}', true],
  ['INV-{seq:4}', 'INV-0{seq:4}', false],
  ['INV-{seq:4}', 'INV-0{seq:3}', true],
  ['{yyMM}-{seq}', '{yyyy}-{seq}', true],
  ['{yyyyMM}-{seq}', '{yyyy}-{seq}', false],
  ['{scope}-{seq}', '{scope}-{yyyy}-{seq}', true],
  ['{scope}-{seq}', '{scope}/{seq}', false],
  ['A{scope}-{seq}', 'B{scope}-{seq}', false],
  ['{seq}-{scope}', '{scope}-{seq}', true],
])('%s and %s overlap: %s', (a, b, expected) => {
  const [x, y] = [formOf(a).shape, formOf(b).shape];
  expect([mayOverlap(x, y), mayOverlap(y, x)]).toEqual([expected, expected]);
});

it('compares encodings, and takes an unknown part for any text', () => {
  expect(mayOverlap('{n1}', '{c13}')).toBe(true);
  expect(mayOverlap('{n1}', '{c26}')).toBe(false);
  expect(mayOverlap('{a11}', '{c13}')).toBe(false);
  expect(mayOverlap('U{c13}', '{c14}')).toBe(false);
  expect(mayOverlap('A{z9}', 'A-{n1}')).toBe(true);
});

it('keeps the space through a change of padding or spelling, and no other', () => {
  const { space } = formOf('A-{yyyyMM}-{seq:4}');
  expect(formOf('A-{yyyy}{MM-}{seq:6}', { reset: 'month' }).space).toBe(space);
  expect(formOf('A-{yyyyMM}-{seq:4}', { reset: 'year' }).space).not.toBe(space);
  expect(formOf('A-{yyyyMM}-{seq:4}', { fiscalYearStart: '04-01' }).space).toBe(space);
  const yearly = (fiscalYearStart: string) =>
    formOf('{yyyyMM}{seq}', { fiscalYearStart, reset: 'year' }).space;
  expect(yearly('04-01')).not.toBe(yearly('07-01'));
  expect(formOf('A-{MMyyyy}-{seq:4}').space).not.toBe(space);
  expect(formOf('A-{seq:4}').space).toBe(counterForm('A-', 'decimal').space);
});

it('finds an overlap exactly when a search of all short texts does', () => {
  const sources: Record<string, string> = {
    '{d1}': '\\d',
    '{n1}': '(\\d|[1-9]\\d+)',
    '{n2}': '(\\d\\d|[1-9]\\d\\d+)',
    '{t}': '.+',
  };
  const shape = fc.array(fc.constantFrom('0', '1', '-', ...Object.keys(sources)), {
    minLength: 1,
    maxLength: 3,
  });
  const texts = [''];
  for (const text of texts) if (text.length < 8) texts.push(`${text}0`, `${text}1`, `${text}-`);
  fc.assert(
    fc.property(shape, shape, (a, b) => {
      const [x, y] = [a, b].map(
        (parts) => new RegExp(`^${parts.map((part) => sources[part] ?? part).join('')}$`),
      );
      return mayOverlap(a.join(''), b.join('')) === texts.some((text) => x.test(text) && y.test(text));
    }),
    { seed: 1, numRuns: 300 },
  );
});
