// What a user's app does with the installed package.
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { startRedis, type RedisServer } from '../../scripts/servers/index.js';
import { entries } from './workspace.js';

export interface App {
  folder: string;
  /** `cjs` is Nest 11 with Jest, and `esm` is Nest 12 with Vitest, as `nest new` makes them. */
  format: 'cjs' | 'esm';
  run(command: string, variables?: Record<string, string>, cwd?: string): Promise<string>;
}

/** What Nest itself loads on demand. Every bundle of a Nest app leaves these out. */
const NEST_OPTIONALS = [
  '@nestjs/microservices',
  '@nestjs/websockets',
  '@nestjs/platform-express',
  'class-transformer',
  'class-validator',
];

/** Compiles files that import the given entries. */
function typeCheck({ folder, format, run }: App, files: string[], specifiers: string[], flags: string) {
  const imports = specifiers.map((name, i) => `export * as m${i} from '${name}';\n`).join('');
  for (const file of files) writeFileSync(join(folder, file), imports);
  const base = `--noEmit --strict --target es2023 --types node ${format === 'esm' ? '--ignoreConfig' : ''}`;
  return run(`npx tsc ${base} ${flags} ${files.join(' ')}`);
}

/** For an app with no optional peer. */
export function consumerTests(app: App) {
  const { folder, format } = app;
  const run = (command: string, cwd?: string) =>
    app.run(command, { REDIS_URL: redis.url, NO_COLOR: '1' }, cwd);
  let redis: RedisServer;
  let client: Redis;

  beforeAll(async () => {
    redis = await startRedis();
    client = new Redis(redis.url);
  });

  afterAll(async () => {
    client?.disconnect();
    await redis?.stop();
  });

  async function expectIdsAndExit(script: string, cwd?: string) {
    await client.flushall();
    const ids: string[] = JSON.parse(await run(`exec node ${script}`, cwd));
    expect(new Set(ids).size).toBe(3002);
    expect(ids.filter((id) => !/^\d{19}$/.test(id))).toEqual([]);
    expect(await client.exists('idgen:clock')).toBe(1);
  }

  it('issues IDs from Redis, and exits without being closed', () => expectIdsAndExit('dist/main.js'));

  it("passes the app's own tests", async () => {
    const output = await run('npm test 2>&1');
    expect(output).toMatch(/Tests:\s+5 passed, 5 total/);
    if (format === 'esm') expect(output).toMatch(/Tests\s+5 passed \(5\)/);
  });

  it('gives `require` and `import` the same classes', async () => {
    const names = JSON.parse(await run('node load.cjs nestjs-idgen'));
    expect(names['nestjs-idgen']).toEqual(expect.arrayContaining(['IdGenService', 'IdGenError']));
  });

  it('runs the idgen command', async () => {
    const output = await run('npx idgen next --count 2 | npx idgen parse --json');
    const rows = output.trim().split('\n');
    expect(rows.map((row) => JSON.parse(row).id)).toEqual(Array(2).fill(expect.stringMatching(/^\d{19}$/)));
  });

  it('works as one bundled file, away from node_modules', async () => {
    const target = `${folder}-bundle`;
    const file = format === 'esm' ? 'main.mjs' : 'main.cjs';
    const flags = NEST_OPTIONALS.map((name) => `--external:${name}`);
    if (format === 'esm') {
      // ioredis is CommonJS, and an ES bundle has no `require` of its own for Node's modules.
      flags.push(
        `--banner:js="const require = (await import('node:module')).createRequire(import.meta.url);"`,
      );
    }
    mkdirSync(target);
    await run(
      `npx esbuild dist/main.js --bundle --platform=node --format=${format} ${flags.join(' ')} > "${target}/${file}"`,
    );
    await expectIdsAndExit(file, target);
  });

  it('has main types that need no optional peer', async () => {
    const main = [
      'nestjs-idgen',
      'nestjs-idgen/core',
      'nestjs-idgen/memory',
      'nestjs-idgen/sql',
      'nestjs-idgen/mongo',
    ];
    expect(await typeCheck(app, ['main-types.ts'], main, '--module nodenext')).toBe('');
  });

  if (format === 'esm') {
    it('also runs in a CommonJS app', async () => {
      cpSync(join(import.meta.dirname, 'app'), join(folder, 'commonjs'), { recursive: true });
      writeFileSync(join(folder, 'commonjs/package.json'), '{ "type": "commonjs" }');
      await run('npx tsc --project commonjs');
      await expectIdsAndExit('commonjs/dist/main.js');
    });
  }
}

/** For an app with every optional peer. */
export function entryTests(app: App) {
  const load = async (flags = '') => JSON.parse(await app.run(`node ${flags} load.cjs ${entries.join(' ')}`));

  it('loads every entry by `require` and by `import`', async () => {
    const names = await load();
    expect(entries.filter((entry) => names[entry].length === 0)).toEqual([]);
  });

  if (app.format === 'cjs') {
    it("loads every entry's CommonJS build, as Jest does", async () => {
      expect(Object.keys(await load('--no-experimental-require-module'))).toEqual(entries);
    });

    it('has types for every entry under `"module": "commonjs"`, which ignores `exports`', async () => {
      expect(await typeCheck(app, ['entries.ts'], entries, '--module commonjs --skipLibCheck')).toBe('');
    });
  }
}
