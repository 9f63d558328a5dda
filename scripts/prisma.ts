// Prisma is large and comes in two versions, so it is installed beside the servers, not with the project.
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { run } from './servers/find.js';
import { fromTemplate } from './servers/template.js';

const HOME = join(import.meta.dirname, '../.servers');
const VERSIONS = { 6: '6.19.0', 7: '7.10.1' };
const PACKAGES = ['prisma', '@prisma/client', '@prisma/adapter-pg', '@prisma/adapter-mariadb'];
const OTHERS = {
  6: [],
  7: [`@prisma/adapter-libsql@${VERSIONS[7]}`, '@nestjs-cls/transactional-adapter-prisma@1.4.1'],
};

export type PrismaVersion = keyof typeof VERSIONS;

export async function installPrisma(version: PrismaVersion): Promise<string> {
  const folder = join(HOME, `prisma-${VERSIONS[version]}`);
  if (existsSync(folder)) return folder;
  await mkdir(HOME, { recursive: true });
  const cwd = await mkdtemp(`${folder}-`);
  const packages = [...PACKAGES.map((name) => `${name}@${VERSIONS[version]}`), ...OTHERS[version]];
  const flags = ['--ignore-scripts', '--legacy-peer-deps', '--prefer-offline', '--no-audit'];
  try {
    await run('npm', ['install', '--prefix', cwd, ...flags, ...packages], { cwd });
    await rename(cwd, folder);
  } catch (error) {
    await rm(cwd, { recursive: true });
    // Another process may have finished first.
    if (!existsSync(folder)) throw error;
  }
  return folder;
}

/** A temporary app with a client of these models for each provider, in `<provider>/client.ts`. */
export async function generatePrisma(
  version: PrismaVersion,
  models: string,
  providers: string[],
): Promise<string> {
  const modules = join(await installPrisma(version), 'node_modules');
  const prisma = join(modules, 'prisma/build/index.js');
  const cwd = await mkdtemp(join(tmpdir(), 'idgen-prisma-'));
  await symlink(modules, join(cwd, 'node_modules'));
  await writeFile(join(cwd, 'package.json'), '{ "type": "module" }');
  // Generating a client needs no engine. Naming one stops the command from downloading it all the same.
  const engines = {
    PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
    PRISMA_QUERY_ENGINE_LIBRARY: process.execPath,
  };
  const env = { ...process.env, ...engines, CHECKPOINT_DISABLE: '1' };
  for (const provider of providers) {
    const header = `
      generator client {
        provider = "prisma-client"
        output = "${provider}"
        engineType = "client"
        importFileExtension = "js"
        previewFeatures = ["views", "strictUndefinedChecks", "relationJoins"]
      }
      datasource db {
        provider = "${provider}"
        ${version === 6 ? 'url = env("DATABASE_URL")' : ''}
      }\n`;
    // SQLite has no native types.
    const schema = provider === 'sqlite' ? models.replace(/@db\.\w+/g, '') : models;
    await writeFile(join(cwd, 'schema.prisma'), header + schema);
    const generate = (): Promise<unknown> => run(process.execPath, [prisma, 'generate'], { cwd, env });
    await fromTemplate(prisma, join(cwd, provider), generate, header + schema);
  }
  return cwd;
}
