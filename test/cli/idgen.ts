import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { manifest, root } from '../package/workspace.js';
import { bundled } from '../support/bundle.js';

/** The tests of the package and of the guides run it as it is shipped. */
const COMMAND = await bundled(pathToFileURL(join(root, manifest.bin.idgen)));

/** Starts the built command. It has no REDIS_URL unless the test gives one. */
export function start(args: string[], env: Record<string, string> = {}) {
  const child = spawn(process.execPath, [COMMAND, ...args], {
    env: { ...process.env, REDIS_URL: undefined, ...env },
  });
  // It may end before it has read everything.
  child.stdin.on('error', () => undefined);
  return child;
}

const linesOf = (output: string) => output.split('\n').slice(0, -1);

export async function idgen(args: string[], { input = '', env = {} } = {}) {
  const child = start(args, env);
  child.stdin.end(input);
  const [stdout, stderr, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'exit'),
  ]);
  return { code, stdout, stderr, lines: linesOf(stdout) };
}

export const jsonRows = (output: string) => linesOf(output).map((line) => JSON.parse(line));

const folder = mkdtempSync(join(tmpdir(), 'idgen-cli-'));
let files = 0;
afterAll(() => rmSync(folder, { recursive: true }));

/** The flags for a file with these options, or with this text. */
export function config(options: object | string): string[] {
  const file = join(folder, `${files++}.json`);
  writeFileSync(file, typeof options === 'string' ? options : JSON.stringify(options));
  return ['--config', file];
}
