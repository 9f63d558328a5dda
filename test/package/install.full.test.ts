import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { jest } from '@jest/globals';
import { Redis } from 'ioredis';
import { startRedis } from '../../scripts/servers/index.js';
import { COMMAND_TIMEOUT_MS, copyProject, entries, manifest, readJson, root, shell } from './workspace.js';

jest.setTimeout(COMMAND_TIMEOUT_MS);

const README_PACK = 'npm ci && npm pack';
const README_INSTALL = `npm install ../nestjs-idgen/nestjs-idgen-${manifest.version}.tgz ioredis`;
const EXIT_TIMEOUT_MS = 60_000;

/** What Nest itself loads on demand. Every bundle of a Nest app leaves these out. */
const NEST_OPTIONALS = [
  '@nestjs/microservices',
  '@nestjs/websockets',
  '@nestjs/platform-express',
  'class-transformer',
  'class-validator',
];
const optionalPeers = Object.keys(manifest.peerDependenciesMeta);

const home = mkdtempSync(join(tmpdir(), 'idgen-package-'));
const checkout = join(home, 'nestjs-idgen');
const fromGit = `npm install git+${pathToFileURL(checkout)} ioredis`;
let redis: Awaited<ReturnType<typeof startRedis>>;
let client: Redis;

beforeAll(async () => {
  redis = await startRedis();
  client = new Redis(redis.url);
  copyProject(checkout);
  const identity = '-c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false';
  await shell(checkout, `git init -q && git add -A && git ${identity} commit -q -m Copy`);
  await shell(checkout, README_PACK);
});

afterAll(async () => {
  client?.disconnect();
  await redis?.stop();
  rmSync(home, { recursive: true, force: true });
});

it("follows the README's install lines", () => {
  const readme = readFileSync(join(root, 'README.md'), 'utf8');
  expect(readme).toContain(README_PACK);
  expect(readme).toContain(README_INSTALL);
});

describe.each([
  { source: 'tarball', nest: 11, format: 'cjs', ioredis: 5, install: `${README_INSTALL}@5` },
  { source: 'tarball', nest: 12, format: 'esm', ioredis: 6, install: README_INSTALL },
  { source: 'git', nest: 11, format: 'cjs', ioredis: 6, install: `${fromGit}@6` },
  { source: 'git', nest: 12, format: 'esm', ioredis: 5, install: `${fromGit}@5` },
])('from $source, Nest $nest as $format, ioredis $ioredis', ({ source, nest, format, ioredis, install }) => {
  const app = join(home, `${source}-nest${nest}`);
  const run = (command: string) => shell(app, command, { REDIS_URL: redis.url });
  const major = (name: string) => parseInt(readJson(join(app, 'node_modules', name, 'package.json')).version);

  async function expectIdsAndExit(cwd: string, script: string) {
    await client.flushall();
    const output = await shell(cwd, `exec node ${script}`, { REDIS_URL: redis.url }, EXIT_TIMEOUT_MS);
    const ids: string[] = JSON.parse(output);
    expect(new Set(ids).size).toBe(3002);
    expect(ids.filter((id) => !/^\d{19}$/.test(id))).toEqual([]);
    expect(await client.exists('idgen:clock')).toBe(1);
  }

  beforeAll(async () => {
    cpSync(join(import.meta.dirname, 'app'), app, { recursive: true });
    cpSync(join(import.meta.dirname, `nest${nest}`), app, { recursive: true });
    await run(install);
    await run('npx tsc');
  });

  it('installs those versions, and no optional peer', () => {
    expect([major('@nestjs/core'), major('ioredis')]).toEqual([nest, ioredis]);
    expect(optionalPeers.filter((peer) => existsSync(join(app, 'node_modules', peer)))).toEqual([]);
  });

  it('issues IDs from Redis, and exits without being closed', () => expectIdsAndExit(app, 'dist/main.js'));

  it("passes the app's own tests", async () => {
    const output = await run('NO_COLOR=1 npm test 2>&1');
    expect(output).toMatch(/Tests:\s+2 passed, 2 total/);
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
    const target = `${app}-bundle`;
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
    await expectIdsAndExit(target, file);
  });

  // Both sources hold the same files, so the slower checks of those files run on one.
  if (source === 'tarball') {
    const typeCheck = (flags: string) =>
      run(
        `npx tsc --noEmit --strict --target es2023 --types node ${nest === 12 ? '--ignoreConfig' : ''} ${flags}`,
      );

    function writeImports(file: string, specifiers: string[]) {
      writeFileSync(
        join(app, file),
        specifiers.map((name, i) => `export * as m${i} from '${name}';\n`).join(''),
      );
    }

    it('has main types that need no optional peer', async () => {
      writeImports('main-types.ts', ['nestjs-idgen', 'nestjs-idgen/memory']);
      expect(await typeCheck('--module nodenext main-types.ts')).toBe('');
    });

    if (nest === 12) {
      it('also runs in a CommonJS app', async () => {
        cpSync(join(import.meta.dirname, 'app'), join(app, 'commonjs'), { recursive: true });
        writeFileSync(join(app, 'commonjs/package.json'), '{ "type": "commonjs" }');
        await run('npx tsc --project commonjs');
        await expectIdsAndExit(app, 'commonjs/dist/main.js');
      });
    }

    describe('with the optional peers', () => {
      const ranges: Record<string, string> = {
        ...manifest.peerDependencies,
        '@nestjs/terminus': nest,
        ...(nest === 11 && { typeorm: '0.3', mongoose: '8' }),
      };

      beforeAll(() =>
        run(`npm install ${optionalPeers.map((peer) => `"${peer}@${ranges[peer]}"`).join(' ')}`),
      );

      it('loads every entry by `require` and by `import`', async () => {
        const names = JSON.parse(await run(`node load.cjs ${entries.join(' ')}`));
        expect(entries.filter((entry) => names[entry].length === 0)).toEqual([]);
      });

      it('has types for every entry in both formats', async () => {
        writeImports('entries.cts', entries);
        writeImports('entries.mts', entries);
        const files = await typeCheck('--module nodenext --skipLibCheck --listFiles entries.cts entries.mts');
        expect(files).toContain('nestjs-idgen/dist/cjs/memory/index.d.ts');
        expect(files).toContain('nestjs-idgen/dist/esm/memory/index.d.ts');
      });

      if (nest === 11) {
        it("loads every entry's CommonJS build, as Jest does", async () => {
          const names = JSON.parse(
            await run(`node --no-experimental-require-module load.cjs ${entries.join(' ')}`),
          );
          expect(Object.keys(names)).toEqual(entries);
        });

        it('has types for every entry under `"module": "commonjs"`, which ignores `exports`', async () => {
          writeImports('entries.ts', entries);
          expect(await typeCheck('--module commonjs --skipLibCheck entries.ts')).toBe('');
        });
      }
    });
  }
});
