import { inspect } from 'node:util';
import { expect, test } from '@jest/globals';
import { sqlLedger } from 'nestjs-idgen/sql';
import { readSettings } from '../../lib/ledger/sql/settings.js';
import { expectFailure } from './failure.js';

const SECRET = 'hunter2';
const URL = `postgres://app:${SECRET}@127.0.0.1:1/shop`;

test.each([
  [undefined, 'is empty'],
  ['  ', 'is empty'],
  [{ password: SECRET }, 'malformed'],
  [`host=127.0.0.1 password=${SECRET}`, 'malformed'],
  [`postgres://app:${SECRET}/x@127.0.0.1/shop`, 'percent-encoded'],
  [`postgres://app:1/${SECRET}@127.0.0.1/shop`, 'percent-encoded'],
  [`postgres://app:1/${SECRET}?x@127.0.0.1/shop`, 'percent-encoded'],
  [`mysql://app:1/${SECRET}#x@127.0.0.1/shop`, 'percent-encoded'],
  [`sqlite://app:${SECRET}@127.0.0.1/shop`, 'scheme "sqlite:" is unknown'],
  [`${URL}?schema=a'b`, 'schema must be'],
  [`mysql://app:${SECRET}@127.0.0.1`, 'names no database'],
])('refuses the URL %j without showing it', async (url, cause) => {
  const error = await expectFailure(() => sqlLedger(url as string), 'INVALID_OPTIONS', SECRET);
  expect(error.message).toContain(cause);
});

test.each([
  [{ table: 'a; b' }, 'table must be'],
  [{ table: 'Ledger' }, 'table must be'],
  [{ table: 'a.b.c' }, 'table must be'],
  [{ timeoutMs: 0 }, 'timeoutMs must be'],
  [{ timeoutMs: '3s' }, 'timeoutMs must be'],
  [{ disposable: 'maybe' }, 'disposable must be'],
  [{ timeout: 1 }, '"timeout"'],
])('refuses the options %j', async (options, cause) => {
  const error = await expectFailure(() => sqlLedger(URL, options), 'INVALID_OPTIONS', SECRET);
  expect(error.message).toContain(cause);
});

test('takes settings as an environment gives them', async () => {
  const settings = readSettings(` ${URL}\n`, { table: ' ids.marks ', timeoutMs: ' 250' });
  expect(settings).toMatchObject({ table: 'ids.marks', timeoutMs: 250 });
  expect(await settings.database()).toMatchObject({ url: URL });
  expect(readSettings(URL, { table: '', timeoutMs: '' })).toMatchObject({
    table: 'idgen_ledger',
    timeoutMs: 3000,
  });
});

test.each([
  ['é'.repeat(1025), 0n, 1n],
  ['a', -1n, 1n],
  ['a', 0n, -1n],
  ['a', 0n, 10n ** 20n],
  ['a', '0', 1n],
])('refuses a reservation outside the limits before it connects (%#)', async (name, floor, size) => {
  const reserve = () => sqlLedger(URL).reserve(name, { floor: floor as bigint, size });
  await expectFailure(reserve, 'INVALID_ARGUMENT', SECRET);
});

test('a function that fails, hangs or gives no URL ends the call, and shows no password', async () => {
  const open = (url: () => any) => sqlLedger(url, { timeoutMs: 50 }).open;
  await expectFailure(
    open(() => Promise.reject(new Error(URL))),
    'LEDGER_UNAVAILABLE',
    SECRET,
  );
  await expectFailure(
    open(() => new Promise(() => {})),
    'LEDGER_UNAVAILABLE',
    SECRET,
  );
  await expectFailure(
    open(() => SECRET),
    'INVALID_OPTIONS',
    SECRET,
  );
});

test('logging a ledger shows no password', () => {
  expect(inspect(sqlLedger(URL), { depth: null, showHidden: true })).not.toContain(SECRET);
});
