import { existsSync, mkdtempSync, readFileSync, rmSync, cpSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { useRedis } from '../support/use-redis.js';
import { COMMAND_TIMEOUT_MS, copyProject, entries, manifest, readJson, root, shell } from './workspace.js';

describe('the lockfile', () => {
  const lock = readJson(join(root, 'package-lock.json'));

  it('names no registry host and no path of one machine', () => {
    const tied = Object.entries<any>(lock.packages).filter(
      ([path, entry]) => entry.resolved || entry.link || (path && !path.startsWith('node_modules/')),
    );
    expect(tied.map(([path]) => path)).toEqual([]);
  });

  it.each(['version', 'dependencies', 'devDependencies', 'peerDependencies', 'bin'])(
    'agrees with the manifest on %s',
    (field) => expect(lock.packages[''][field]).toEqual(manifest[field]),
  );
});

describe('the manifest', () => {
  it('gives each peer a range that ends', () => {
    const ranges = Object.values<string>(manifest.peerDependencies).flatMap((range) => range.split(' || '));
    expect(ranges.filter((range) => !/^\^\d+\.\d+\.\d+$/.test(range))).toEqual([]);
  });

  it('has a command that a shell can start', () => {
    expect(readFileSync(join(root, manifest.bin.idgen), 'utf8')).toMatch(/^#!\/usr\/bin\/env node\n/);
  });
});

const APP = `
  import { NestFactory } from '@nestjs/core';
  import { IdGenModule, IdGenService } from 'nestjs-idgen';

  const imports = [IdGenModule.forRoot({ redis: process.env.REDIS_URL })];
  const app = await NestFactory.createApplicationContext({ module: class {}, imports }, { logger: false });
  console.log(await app.get(IdGenService).next());
  await app.close();`;

describe('the tarball', () => {
  const redis = useRedis();
  const copy = mkdtempSync(join(tmpdir(), 'idgen-manifest-'));
  let packed: string[];
  let tarball: string;

  beforeAll(async () => {
    copyProject(copy);
    cpSync(join(root, 'dist'), join(copy, 'dist'), { recursive: true });
    // Some versions of npm run `prepare` in spite of --ignore-scripts, and the copy is built already.
    writeFileSync(join(copy, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
    writeFileSync(join(copy, '.env'), 'REDIS_URL=private\n');
    const [{ files, filename }] = JSON.parse(await shell(copy, 'npm pack --json'));
    tarball = join(copy, filename);
    packed = files.map(({ path }: { path: string }) => path);
  });

  afterAll(() => rmSync(copy, { recursive: true, force: true }));

  it('holds every file that the manifest points to', () => {
    const targets = [manifest.main, manifest.types, manifest.bin.idgen];
    expect(targets.filter((target) => !packed.includes(join(target)))).toEqual([]);
    expect(manifest.files.filter((path: string) => !existsSync(join(root, path)))).toEqual([]);
  });

  // `npm run test:peers` does much more with it, at both ends of every peer's range.
  it(
    'installs in a new app, where Nest and the idgen command issue IDs from Redis',
    async () => {
      const app = mkdtempSync(join(tmpdir(), 'idgen-app-'));
      writeFileSync(join(app, 'package.json'), '{ "type": "module" }');
      writeFileSync(join(app, 'main.js'), APP);
      const output = await shell(
        app,
        `npm install -s "${tarball}" ioredis && node main.js && npx idgen next`,
        {
          REDIS_URL: redis.server.url,
        },
      ).finally(() => rmSync(app, { recursive: true }));
      expect(output).toMatch(/^\d{19}\n\d{19}\n$/);
    },
    COMMAND_TIMEOUT_MS,
  );

  it('passes publint', async () => {
    expect(await shell(root, `npx publint --strict "${tarball}"`)).not.toContain('Errors');
  });

  it(
    'has the right types for every entry, in both formats and under every way of resolving',
    async () => {
      const subpaths = entries.map((entry) => entry.replace(manifest.name, '.')).join(' ');
      const report = await shell(
        root,
        `npx attw "${tarball}" --no-definitely-typed --entrypoints ${subpaths}`,
      );
      expect(report).toContain('No problems found');
    },
    COMMAND_TIMEOUT_MS,
  );

  it('holds the build, the scripts, the manual and nothing else', () => {
    const allowed = [
      /^(package\.json|README\.md|CHANGELOG\.md|LICENSE)$/,
      /^dist\/(esm|cjs)\/(package\.json|.+\.js|.+\.d\.ts)$/,
      /^lua\/[\w-]+\.lua$/,
      /^docs\/.+\.(md|svg|png)$/,
    ];
    expect(packed.filter((file) => !allowed.some((pattern) => pattern.test(file)))).toEqual([]);
    expect(packed).toEqual(expect.arrayContaining(['README.md', 'LICENSE']));
  });
});
