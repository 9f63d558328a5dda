// Gets the programs ahead of Jest, so that no install runs inside a test's time limit. --full gets them all.
import { findProgram } from './find.js';
import { PROGRAMS, type ProgramName } from './programs.js';

const names = process.argv.includes('--full') ? Object.keys(PROGRAMS) : ['redis'];

for (const name of names) {
  try {
    console.log(`${name}: ${await findProgram(name as ProgramName)}`);
  } catch (error) {
    console.error((error as Error).message);
    process.exitCode = 1;
  }
}
