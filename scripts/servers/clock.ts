// Steps the clock of one process, through libfaketime.
import type { ChildProcess } from 'node:child_process';
import { rmSync } from 'node:fs';
import { rename, writeFile } from 'node:fs/promises';
import { findProgram } from './find.js';

/** Where Debian has it. The loader fills in `$LIB`. */
const LIBRARY = '/usr/$LIB/faketime/libfaketimeMT.so.1';

/** `'wall'` leaves the monotonic clock true, as a real step does. With `'both'`, a step is time that passes at once. */
export type FakedClocks = 'wall' | 'both';

/** The environment of a process that takes its offset from `clockFile`, which starts at none. */
export async function fakeClockEnv(
  clockFile: string,
  clocks: FakedClocks = 'wall',
): Promise<NodeJS.ProcessEnv> {
  await findProgram('faketime');
  await writeClock(clockFile, 0);
  return {
    ...process.env,
    // With libc named too, its allocator is used: jemalloc and libfaketime wait for each other at start.
    LD_PRELOAD: `${LIBRARY} libc.so.6`,
    FAKETIME_TIMESTAMP_FILE: clockFile,
    FAKETIME_NO_CACHE: '1',
    FAKETIME_DONT_FAKE_MONOTONIC: clocks === 'wall' ? '1' : '0',
    // This workaround makes timed waits return at once, so that an idle Node process fills a core.
    FAKETIME_FORCE_MONOTONIC_FIX: '0',
  };
}

/** A process that is killed under libfaketime leaves its shared memory behind. */
export function tidyAfterFakeClock(child: ChildProcess, env: NodeJS.ProcessEnv | undefined): void {
  if (!env?.FAKETIME_TIMESTAMP_FILE) return;
  child.once('exit', () => {
    for (const name of ['faketime_shm', 'sem.faketime_sem'])
      rmSync(`/dev/shm/${name}_${child.pid}`, { force: true });
  });
}

export async function writeClock(clockFile: string, offsetMs: number): Promise<void> {
  // Renamed into place, because the process reads the file on every look at the clock.
  await writeFile(`${clockFile}.new`, `${offsetMs < 0 ? '' : '+'}${offsetMs / 1000}\n`);
  await rename(`${clockFile}.new`, clockFile);
}
