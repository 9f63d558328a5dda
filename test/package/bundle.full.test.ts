// Apps that have one database driver and no ioredis, each bundled into one file and run away from node_modules.
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, test } from '@jest/globals';
import { build } from 'esbuild';
import { useMariaDb, usePostgres } from '../support/use-database.js';
import { manifest, root, shell } from './workspace.js';

const folder = mkdtempSync(join(tmpdir(), 'idgen-bundle-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const MAIN = `createIdGen({
    ledger: sqlLedger(process.env.DATABASE_URL),
    namespace: process.env.NAMESPACE,
    generators: { ticket: { strategy: 'counter' } },
  })
  .then((ids) => ids.next('ticket').finally(() => ids.close()))
  .then(console.log, (error) => console.log(error.code, error.message));`;

const FORMATS = {
  cjs: {
    file: 'main.cjs',
    imports: `const { createIdGen } = require('nestjs-idgen/core'); const { sqlLedger } = require('nestjs-idgen/sql');`,
    banner: '',
  },
  esm: {
    file: 'main.mjs',
    imports: `import { createIdGen } from 'nestjs-idgen/core'; import { sqlLedger } from 'nestjs-idgen/sql';`,
    // The drivers are CommonJS, and an ES bundle has no `require` of its own for Node's modules.
    banner: `const require = (await import('node:module')).createRequire(import.meta.url);`,
  },
};

/** The package is a copy, so that it cannot find what this checkout has installed. */
function install(driver: string) {
  const app = join(folder, `app-${driver}`);
  for (const part of ['dist', 'package.json']) {
    cpSync(join(root, part), join(app, 'node_modules', manifest.name, part), { recursive: true });
  }
  for (const name of [...Object.keys(manifest.dependencies), 'reflect-metadata', driver]) {
    const link = join(app, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(root, 'node_modules', name), link);
  }
  return app;
}

const databases = { pg: usePostgres(), mysql2: useMariaDb() };

describe.each([
  ['pg', 'mysql2'],
  ['mysql2', 'pg'],
] as const)('an app with only %s', (driver, absent) => {
  let app: string | undefined;

  test.each(['cjs', 'esm'] as const)('works as one %s file', async (format) => {
    const { file, imports, banner } = FORMATS[format];
    app ??= install(driver);
    writeFileSync(join(app, file), imports + MAIN);
    const { warnings } = await build({
      entryPoints: [join(app, file)],
      outfile: join(folder, file),
      bundle: true,
      platform: 'node',
      format,
      banner: { js: banner },
      logLevel: 'silent',
    });
    expect(warnings).toEqual([]);

    const run = (url: string) => shell(folder, `node ${file}`, { DATABASE_URL: url, NAMESPACE: format });
    expect(await run(databases[driver].url)).toMatch(/^1$/m);
    expect(await run(databases[absent].url)).toMatch(new RegExp(`MISSING_PEER .*npm install ${absent}`));
  });
});
