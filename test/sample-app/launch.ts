import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import request from 'supertest';
import { root, shell } from '../package/workspace.js';

export const ORDER_ID_KEYS = 'a-key-that-only-these-tests-ever-use';

const cleanups: (() => unknown)[] = [];

/** Ends every app that was launched, and deletes its folder. */
export async function cleanUp() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}

/** The project as it is after `npm ci`, away from any `.env` of this checkout. */
export function checkout({ dotEnv = '', hasServers = true } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'idgen-sample-'));
  cleanups.push(() => rmSync(folder, { recursive: true }));
  for (const name of ['package.json', 'tsconfig.json', 'scripts', 'sample-app']) {
    cpSync(join(root, name), join(folder, name), {
      recursive: true,
      filter: (path) => path !== join(root, 'sample-app/dist'),
    });
  }
  for (const name of ['node_modules', 'dist', ...(hasServers ? ['.servers'] : [])]) {
    symlinkSync(join(root, name), join(folder, name));
  }
  if (dotEnv) writeFileSync(join(folder, '.env'), dotEnv);
  return folder;
}

/** Runs in a process group of its own, as from a terminal. */
export function launch(
  variables: Record<string, string> = {},
  cwd = checkout(),
  [file, ...args] = ['npm', 'start'],
) {
  const { PATH, HOME } = process.env;
  const env = { PATH, HOME, npm_config_update_notifier: 'false', PORT: '0', ...variables };
  const child = spawn(file, args, { cwd, env, detached: true });
  let output = '';
  let hasEnded = false;
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const ended = once(child, 'close').then(([code]) => {
    hasEnded = true;
    return { code, output };
  });
  const signalGroup = (signal: NodeJS.Signals) => {
    if (!hasEnded) process.kill(-child.pid!, signal);
    return ended;
  };
  cleanups.push(() => signalGroup('SIGKILL'));

  async function ready() {
    while (!/curl .*\n/.test(output)) {
      if (hasEnded) throw new Error(`The app ended:\n${output}`);
      await Promise.race([once(child.stdout, 'data'), ended]);
    }
    const url = /Page +(\S+)\//.exec(output)![1];
    return { url, http: request(url), output, child, ended, signalGroup };
  }
  return { ready, ended };
}

/** Builds the app, and gives what launches it as its Dockerfile does: with no servers of its own. */
export async function buildApp() {
  const folder = checkout();
  await shell(folder, 'node --import tsx sample-app/build.ts');
  return (variables: Record<string, string>) =>
    launch(variables, folder, ['node', 'sample-app/dist/main.js']);
}

export type App = Awaited<ReturnType<ReturnType<typeof launch>['ready']>>;

export const WHOLE = { missing: [], repeated: [], foreign: [] };

export async function placeOrder({ http }: App, fields = {}) {
  return (
    await http
      .post('/orders')
      .send({ item: 'tea', ...fields })
      .expect(201)
  ).body;
}

/** The invoice numbers of each year follow one another. */
export function expectNoGap(orders: { invoice: string }[]) {
  const sorted = orders
    .map(({ invoice }) => invoice.split('-').slice(1).map(Number))
    .sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  const breaks = sorted
    .slice(1)
    .filter(([year, number], at) => number !== (year === sorted[at][0] ? sorted[at][1] + 1 : 1));
  expect(breaks).toEqual([]);
}
