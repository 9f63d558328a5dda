import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { COMMAND_TIMEOUT_MS, root, shell } from '../package/workspace.js';

/** Installs and generates the app's clients, once for the test file. */
export function usePrismaApp() {
  const app: { connect?: any } = {};
  let folder: string;
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'idgen-prisma-'));
    cpSync(new URL('prisma-app', import.meta.url), folder, { recursive: true });
    const schema = readFileSync(join(folder, 'schema.prisma'), 'utf8');
    writeFileSync(join(folder, 'mysql.prisma'), schema.replaceAll('postgresql', 'mysql'));
    const paths = {
      'nestjs-idgen/core': [join(root, 'dist/esm/core/index.d.ts')],
      'nestjs-idgen/prisma': [join(root, 'dist/esm/integrations/prisma/index.d.ts')],
    };
    const compilerOptions = { module: 'nodenext', strict: true, skipLibCheck: true, rootDir: '.', paths };
    writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['client.ts'] }));
    // Generating a client needs no engine. Naming one stops the command from downloading it all the same.
    const offline = { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' };
    const tsc = JSON.stringify(join(root, 'node_modules/typescript/bin/tsc'));
    const generate = 'npx prisma generate && npx prisma generate --schema mysql.prisma';
    await shell(folder, `npm install --ignore-scripts && ${generate} && node ${tsc}`, offline);
    app.connect = (await import(join(folder, 'client.js'))).connect;
  }, COMMAND_TIMEOUT_MS);
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return app;
}
