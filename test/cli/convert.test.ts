import { config, idgen, jsonRows } from './idgen.js';

const KEY = 'a-key-that-only-these-tests-ever-use';
const STORED = ['1588782941322871061', '42'];
const order = [
  '--tag',
  'order',
  ...config({ generators: { order: { prefix: 'ord_', encoding: 'opaque', keys: [KEY] } } }),
];

it('turns stored numbers into opaque IDs and back, and refuses other text', async () => {
  const { lines } = await idgen(['encode', ...STORED, ...order]);
  expect(lines).toEqual(STORED.map(() => expect.stringMatching(/^ord_\w{26}$/)));

  const input = [lines[0], `ord_${'0'.repeat(26)}`, `"${lines[1]}",`].join('\n');
  const { code, stdout, stderr } = await idgen(['decode', '--json', ...order], { input });
  expect(jsonRows(stdout)).toEqual(STORED.map((stored, at) => ({ id: lines[at], stored })));
  expect({ code, errors: jsonRows(stderr) }).toMatchObject({
    code: 1,
    errors: [{ error: 'INVALID_ID', line: 2 }],
  });
  expect(stderr).not.toContain(KEY);
});

it('does not echo a number for want of its tag', async () => {
  expect(await idgen(['encode', '42', '--tag', 'order'])).toMatchObject({ code: 2, stdout: '' });
});
