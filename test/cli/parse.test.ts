import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { config, idgen, jsonRows, start } from './idgen.js';

const UNIX = ['parse', '--layout', 'unix'];
const ID = '5981966696448054276';
const LINE = `${ID} 2015-03-13T02:00:00.000Z shard=53 host=1 sequence=4`;

it('decodes its arguments, and goes on past one that is not an ID', async () => {
  const { code, lines, stderr } = await idgen([...UNIX, ID, '5.98197E+18', ID]);
  expect({ code, lines }).toEqual({ code: 1, lines: [LINE, LINE] });
  expect(stderr).toMatch(/^idgen: INVALID_ID: "5\.98197E\+18" is not an ID\..*\n$/);
});

it('reads lines as people save them', async () => {
  const input = `\uFEFF${ID}\r\n\r\n  ${ID}\t\n"${ID}"\r'${ID}'\n\n${ID}`;
  expect(await idgen(UNIX, { input })).toMatchObject({ code: 0, lines: Array(5).fill(LINE), stderr: '' });
});

it('reads a JSON array, and the rows of a table', async () => {
  const input = `[\n  "${ID}",\n  ${ID}\n]\n["${ID}"]\n| ${ID} |\n${ID};;\n`;
  expect(await idgen(UNIX, { input })).toMatchObject({ code: 0, lines: Array(5).fill(LINE), stderr: '' });
});

it("reads options as they stand in an app's source", async () => {
  const file = config(`// shared with the app\n{ layout: 'unix', /* since 2015 */ generators: {}, }`);
  expect((await idgen(['parse', ID, ...file])).lines).toEqual([LINE]);
});

it('warns of a time in the future, which the wrong layout gives', async () => {
  expect((await idgen(['parse', ID, ID])).stderr).toMatch(/^idgen: warning: .*check --layout.*\n$/);
});

it('writes JSON with the ID as text, and names the line of each error', async () => {
  const { code, stdout, stderr } = await idgen([...UNIX, '--json'], { input: `id\n\n${ID}\n1,234\n` });
  expect(code).toBe(1);
  expect(jsonRows(stdout)).toEqual([
    { id: ID, timestamp: 1426212000000, date: '2015-03-13T02:00:00.000Z', shard: 53, host: 1, sequence: 4 },
  ]);
  expect(jsonRows(stderr)).toMatchObject([1, 4].map((line) => ({ error: 'INVALID_ID', line })));
});

it('finds a tag by its prefix or by --tag, and needs no Redis or ledger for it', async () => {
  const generators = {
    order: { prefix: 'ord_' },
    pay: { strategy: 'timestamp' },
    n: { strategy: 'counter' },
  };
  const file = config(`\uFEFF${JSON.stringify({ layout: ' unix ', generators })}`);
  expect((await idgen(['parse', `ord_${ID}`, ...file])).lines).toEqual([`ord_${LINE} tag=order`]);
  const { stdout } = await idgen(['parse', '2608181720249000005', '--tag', 'pay', ...file]);
  expect(stdout).toContain(' 2026-08-18T17:20:24.900Z ');
});

it('shows the time of a UUID, and no shard', async () => {
  const file = config({ generators: { user: { strategy: 'uuid', prefix: 'user_', encoding: 'typeid' } } });
  const id = 'user_01kdvdna00e00800037pce24rm';
  expect((await idgen(['parse', id, ...file])).lines).toEqual([`${id} 2026-01-01T00:00:00.000Z tag=user`]);
});

it('answers each line as it comes, and counts a line end that comes in two parts once', async () => {
  const child = start(UNIX);
  child.stdin.write(`${ID}\n${ID}\r`);
  expect(String((await once(child.stdout, 'data'))[0])).toBe(`${LINE}\n`);
  child.stdin.end('\nwrong\n');
  expect(await text(child.stderr)).toContain('line 3:');
});

it('refuses an endless line without waiting for its end', async () => {
  const child = start(UNIX);
  child.stdin.write('1'.repeat(2000));
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, 'exit')]);
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining('over 1024 characters') });
});

it('ends quietly when its reader does', async () => {
  const child = start(UNIX);
  child.stdin.write(`${ID}\n`.repeat(50_000));
  await once(child.stdout, 'data');
  child.stdout.destroy();
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, 'exit')]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
});
