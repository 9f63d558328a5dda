// Finds a program on this machine, else installs it with a package manager at hand, else says how to.
import { execFile } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { mkdir, readlink, rm, symlink, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { PROGRAMS, type Program, type ProgramName } from './programs.js';

export const run = promisify(execFile);

const HOME = join(import.meta.dirname, '../../.servers');
/** Written last, so that a folder that is still being filled is never used. */
const COMPLETE = '.installed';
const INSTALL = { env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' }, maxBuffer: 2 ** 26 };

type Manager = keyof Program['packages'];

const MANAGERS: Record<Manager, { hint: string; install(spec: string, name: string): Promise<unknown> }> = {
  conda: {
    hint: 'micromamba install -c conda-forge',
    async install(spec, name) {
      const [tool] = ['micromamba', 'mamba', 'conda'].flatMap((file) => onPath(file));
      if (!tool) throw new Error('not on PATH');
      const folder = join(HOME, name);
      await rm(folder, { recursive: true, force: true });
      await run(
        tool,
        ['create', '-qy', '-p', folder, '--override-channels', '-c', 'conda-forge', spec],
        INSTALL,
      );
      await writeFile(join(folder, COMPLETE), '');
    },
  },
  apt: {
    hint: 'sudo apt-get install',
    async install(spec) {
      if (process.getuid?.() !== 0) throw new Error('needs root');
      await run('apt-get', ['update', '-qq'], INSTALL);
      const flags = ['-qy', '--no-install-recommends', '-o', 'DPkg::Lock::Timeout=300'];
      await run('apt-get', ['install', ...flags, ...spec.split(' ')], INSTALL);
    },
  },
  brew: { hint: 'brew install', install: (spec) => run('brew', ['install', spec], INSTALL) },
};

function onPath(file: string, moreFolders: string[] = []): string[] {
  const folders = [...(process.env.PATH ?? '').split(delimiter).filter(Boolean), ...moreFolders];
  return folders.map((folder) => join(folder, file)).filter((path) => existsSync(path));
}

async function locate(name: ProgramName): Promise<string | undefined> {
  const { file, version, folders = [] }: Program = PROGRAMS[name];
  // Valkey's folder has a redis-server too.
  const family = name.replace(/-.*/, '');
  const installed = (existsSync(HOME) ? readdirSync(HOME).sort().reverse() : [])
    .filter((folder) => folder.startsWith(family) && existsSync(join(HOME, folder, COMPLETE)))
    .map((folder) => join(HOME, folder, 'bin'));
  for (const path of onPath(file, [...folders, ...installed])) {
    if (!version || version.test((await run(path, ['--version'])).stdout)) return path;
  }
  return undefined;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

/** One install at a time, across processes. The lock is a link to its holder's pid, made in one step. */
async function withLock<T>(work: () => Promise<T>): Promise<T> {
  const lock = join(HOME, '.lock');
  await mkdir(HOME, { recursive: true });
  for (;;) {
    try {
      await symlink(String(process.pid), lock);
      break;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
      const holder = await readlink(lock).catch(() => undefined);
      if (holder && !isRunning(Number(holder))) await rm(lock, { force: true });
      await sleep(200);
    }
  }
  return work().finally(() => rm(lock, { force: true }));
}

async function install(name: ProgramName): Promise<string> {
  const program: Program = PROGRAMS[name];
  const attempts: string[] = [];
  for (const [manager, spec] of Object.entries(program.packages) as [Manager, string][]) {
    console.error(`Installing ${spec} with ${manager}...`);
    const failure = await MANAGERS[manager].install(spec, name).then(
      () => 'gave another version',
      (error: Error) => error.message.trim().split('\n').at(-1),
    );
    const path = await locate(name);
    if (path) return path;
    attempts.push(`  ${MANAGERS[manager].hint} ${spec}    # tried: ${failure}`);
  }
  throw new Error(`${name} was not found. Put ${program.file} on PATH, with one of:\n${attempts.join('\n')}`);
}

/** The full path of a program, installed first if need be. */
export async function findProgram(name: ProgramName): Promise<string> {
  return (await locate(name)) ?? withLock(async () => (await locate(name)) ?? install(name));
}

export function findChromium(): Promise<string> {
  return findProgram('chromium');
}
