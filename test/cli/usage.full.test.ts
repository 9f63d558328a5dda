import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { audit } from '../../lib/cli/audit.js';
import { doctor } from '../../lib/cli/doctor.js';
import { next } from '../../lib/cli/next.js';
import { parse } from '../../lib/cli/parse.js';
import { root } from '../package/workspace.js';
import { config, idgen, jsonRows } from './idgen.js';

const URL_WITH_PASSWORD = 'redis://:hunter2@127.0.0.1:1';

it.each([[['--help']], [['help']], [['next', '-h']]])(
  'lists every flag for %j, as the manual does',
  async (args) => {
    const { code, stdout } = await idgen(args);
    const flags = Object.keys({ ...parse.flags, ...next.flags, ...audit.flags, ...doctor.flags }).map(
      (name) => `--${name}`,
    );
    expect(code).toBe(0);
    for (const text of [stdout, readFileSync(join(root, 'docs/cli.md'), 'utf8')]) {
      expect(flags.filter((flag) => !text.includes(flag))).toEqual([]);
    }
  },
);

it.each([
  [[], 'Start with a command: parse, encode, decode, next,'],
  [['constructor'], 'Start with a command'],
  [['parse', '--tags', 'a'], "Unknown option '--tags'. See idgen --help."],
  [['parse', '--layout'], 'argument missing'],
  [['parse', '1', '--layout', 'discord'], 'layout must be "default" or'],
  [['next', 'order', '5'], 'too many arguments'],
  [['next', '--count', '1000001'], '--count must be a whole number from 0 to 1000000'],
  [['next', '--value', 'BER'], '--value must be name=text'],
  [['raise', '1234'], 'Give a tag and its highest number in use'],
  [['raise', 'invoice', 'INV-1234'], 'The number must be a whole number'],
  [['peek', '--series', 'A-{seq}'], '--series must be JSON'],
  [['forget', 'invoice', '--yes'], 'Give a tag and a scope'],
  [['next'], '--redis is missing. Give it a URL, or set REDIS_URL.'],
  [['doctor'], '--redis is missing'],
  [['doctor', '--config', 'no-such-file.json'], '--config cannot be read: ENOENT'],
  [[URL_WITH_PASSWORD], 'Start with a command'],
  [['next', URL_WITH_PASSWORD], 'A URL must follow --redis'],
  [['doctor', `--redis:${URL_WITH_PASSWORD}`], 'A URL must follow --redis'],
  [['doctor', '--redis', 'hunter2@127.0.0.1'], 'is not a Redis URL'],
])('exits with 2 for %j, and shows no password', async (args, message) => {
  const { code, stdout, stderr } = await idgen(args, { env: { REDIS_URL: ' ' } });
  expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  expect(stderr).not.toContain('hunter2');
});

it.each([
  ['{ "redis": { "password": hunter2 } }', 'is not valid JSON'],
  ['{\n  layout: "unix",\n  redis: process.env.REDIS_URL }', 'is not valid JSON, at line 3, column 10'],
  [' \n', 'is an empty file'],
  ['[]', 'must hold one object'],
  ['{ "Layout": "unix" }', 'has no option "Layout"'],
  ['{ "default": { "strategy": "counter" } }', 'strategy is counter'],
])('refuses the file %j', async (text, message) => {
  const { code, stderr } = await idgen(['parse', '1', '--json', ...config(text)]);
  expect(code).toBe(2);
  expect(jsonRows(stderr)).toEqual([
    { error: expect.any(String), message: expect.stringContaining(message) },
  ]);
  expect(stderr).not.toContain('hunter2');
});
