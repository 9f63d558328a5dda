import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { generatePrisma, type PrismaVersion } from '../../scripts/prisma.js';
import { COMMAND_TIMEOUT_MS } from '../package/workspace.js';

/** Generates the app's clients, once for the enclosing `describe`. `load` imports a file of the app. */
export function usePrismaApp(version: PrismaVersion = 7, providers = ['postgresql', 'mysql']) {
  const app: any = { load: (file: string) => import(join(app.folder, file)) };
  beforeAll(async () => {
    const models = readFileSync(new URL('prisma-app/models.prisma', import.meta.url), 'utf8');
    app.folder = await generatePrisma(version, models, providers);
    cpSync(new URL('prisma-app/client.ts', import.meta.url), join(app.folder, 'client.ts'));
    Object.assign(app, await app.load('client.ts'));
  }, COMMAND_TIMEOUT_MS);
  afterAll(() => rmSync(app.folder, { recursive: true, force: true }));
  return app;
}
