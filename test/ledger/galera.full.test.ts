import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger } from 'nestjs-idgen/sql';
import { startGalera, type Server } from '../../scripts/servers/index.js';
import { runSql } from '../support/sql.js';
import { sleep, until } from '../support/wait.js';
import { expectToTile, READ, TEN } from './contract.js';
import { driver } from './libraries.js';

let nodes: Server[] = [];
const toClose: (() => Promise<unknown>)[] = [];

function ledgerOn({ url }: Server) {
  const ledger = sqlLedger(url, { timeoutMs: 30_000 });
  toClose.push(ledger.close);
  return ledger;
}

async function status(name: string) {
  const values = nodes.map(({ url }) => runSql(url, `SHOW GLOBAL STATUS LIKE 'wsrep_${name}'`));
  return (await Promise.all(values)).map(([{ Value }]) => Value);
}

beforeAll(async () => {
  nodes = await startGalera();
  await until('both nodes serve', async () => (await status('ready')).join() === 'ON,ON');
  expect(await status('cluster_size')).toEqual(['2', '2']);
  await Promise.all(nodes.map((node) => ledgerOn(node).open()));
});
afterEach(async () => {
  for (const close of toClose.splice(0).reverse()) await close();
});
afterAll(() => Promise.all(nodes.map((node) => node.stop())));

test('writers on both nodes that contend for a row all succeed, and neither share nor skip a number', async () => {
  const writers = [...nodes, ...nodes].map(ledgerOn).map(async (ledger) => {
    const blocks = [];
    for (let call = 0; call < 100; call++) blocks.push({ ...TEN, high: await ledger.reserve('a', TEN) });
    return blocks;
  });
  expectToTile((await Promise.all(writers)).flat());
  const conflicts = [...(await status('local_bf_aborts')), ...(await status('local_cert_failures'))];
  expect(Math.max(...conflicts)).toBeGreaterThan(0);
});

test('a node that lags reads what the other has written', async () => {
  const [writer, reader] = nodes.map(ledgerOn);
  await Promise.all([writer.open(), reader.open()]);
  // While it holds this lock, the node applies no writes.
  const pause = runSql(nodes[1].url, 'FLUSH TABLES WITH READ LOCK', 'DO SLEEP(1)');
  await sleep(300);
  await writer.reserve('b', TEN);
  expect(await reader.reserve('b', READ)).toBe(10n);
  await pause;
});

test('both nodes are one place, so neither is taken for a copy', async () => {
  const [first, second] = await Promise.all(nodes.map((node) => ledgerOn(node).place()));
  expect(first).toBe(second);
});

test('gapless numbers on both nodes are 1 to n, where the app retries a conflict as a deadlock', async () => {
  const generators = { invoice: { strategy: 'counter', gapless: true } } as const;
  const apps = nodes.map(async (node) => {
    const ids = await createIdGen({ ledger: ledgerOn(node), generators, timeoutMs: 30_000 });
    const { transact, end } = await driver(node.url);
    toClose.push(ids.close, end);
    const numbers: number[] = [];
    while (numbers.length < 50) {
      await transact((transaction) => ids.nextNumber('invoice', { transaction })).then(
        (number) => numbers.push(number),
        (error) => expect(error).toMatchObject({ errno: 1213 }),
      );
    }
    return numbers;
  });
  const numbers = (await Promise.all(apps)).flat().toSorted((a, b) => a - b);
  expect(numbers).toEqual(Array.from({ length: 100 }, (_, i) => i + 1));
});
