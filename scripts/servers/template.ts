// To copy a program's output, such as a new database, takes a fraction of the time that the program takes to make it.
import { createHash, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, rename, rm, stat } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { run } from './find.js';

const CACHE = join(import.meta.dirname, '../../node_modules/.cache/nestjs-idgen/templates');

/** Fills the folder `data` with `make` the first time for each program and input, and after that with a copy. */
export async function fromTemplate(
  program: string,
  data: string,
  make: () => Promise<unknown>,
  input = '',
): Promise<void> {
  const key = [program, (await stat(program)).mtimeMs, userInfo().uid, input].join();
  const template = join(CACHE, createHash('sha256').update(key).digest('hex'));
  if (existsSync(template)) return void (await run('cp', ['-Rp', template, data]));
  await make();
  const draft = join(CACHE, randomUUID());
  await mkdir(CACHE, { recursive: true });
  await run('cp', ['-Rp', data, draft]);
  // The template appears whole or not at all. Another process may have put its own there first.
  await rename(draft, template).catch(() => rm(draft, { recursive: true }));
}
