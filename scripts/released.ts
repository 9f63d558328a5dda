// Builds earlier releases from git history, so that tests can run them beside today's code.
// `tsx scripts/released.ts` prints their folders.
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from './servers/find.js';

/** The commit of each release, oldest first. */
export const RELEASES = ['28e5400', 'bfb3c43'] as const;

export type Release = (typeof RELEASES)[number];

const ROOT = join(import.meta.dirname, '..');
/** Git, ESLint, Prettier and Jest all skip it, and the packages that the build imports are found from it. */
const CACHE = join(ROOT, 'node_modules/.cache/nestjs-idgen');
const SOURCES = ['lib', 'lua', 'scripts', 'package.json', 'tsconfig.json'];

/** The folder of a released package, with its `dist/` and `lua/`. The first call takes some seconds. */
export async function buildReleased(commit: Release): Promise<string> {
  const folder = join(CACHE, commit);
  if (existsSync(folder)) return folder;
  await mkdir(CACHE, { recursive: true });
  const draft = await mkdtemp(`${folder}-`);
  try {
    const archive = join(draft, 'source.tar');
    await run('git', ['archive', '-o', archive, commit, ...SOURCES], { cwd: ROOT }).catch((cause) => {
      throw new Error(`This needs a git clone with commit ${commit} in its history.`, { cause });
    });
    await run('tar', ['-xf', archive], { cwd: draft });
    await run(process.execPath, ['--import', 'tsx', 'scripts/build.ts'], { cwd: draft });
    // The folder appears whole or not at all. Another process may have put its own there first.
    await rename(draft, folder).catch((error) => {
      if (!existsSync(folder)) throw error;
    });
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
  return folder;
}

if (process.argv[1] === import.meta.filename) {
  for (const commit of RELEASES) console.log(await buildReleased(commit));
}
