// Steps the wall clock of one process, through libfaketime. Its monotonic clock stays true, as in a real step.
import { rename, writeFile } from 'node:fs/promises';
import { findProgram, run } from './find.js';

/** The environment of a process that takes its offset from `clockFile`, which starts at none. */
export async function fakeClockEnv(clockFile: string): Promise<NodeJS.ProcessEnv> {
  const { stdout } = await run(await findProgram('faketime'), ['-m', '-f', '+0', 'printenv', 'LD_PRELOAD']);
  await writeClock(clockFile, 0);
  return {
    ...process.env,
    // With libc named too, its allocator is used: jemalloc and libfaketime wait for each other at start.
    LD_PRELOAD: `${stdout.trim()} libc.so.6`,
    FAKETIME_TIMESTAMP_FILE: clockFile,
    FAKETIME_NO_CACHE: '1',
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
    // This workaround makes timed waits return at once, so that an idle Node process fills a core.
    FAKETIME_FORCE_MONOTONIC_FIX: '0',
  };
}

export async function writeClock(clockFile: string, offsetMs: number): Promise<void> {
  // Renamed into place, because the process reads the file on every look at the clock.
  await writeFile(`${clockFile}.new`, `${offsetMs < 0 ? '' : '+'}${offsetMs / 1000}\n`);
  await rename(`${clockFile}.new`, clockFile);
}
