// Gets the programs ahead of Jest, so that no install runs inside a test's time limit. --full gets them all.
import { installPrisma } from '../prisma.js';
import { findProgram } from './find.js';
import { PROGRAMS, type ProgramName } from './programs.js';

const isFull = process.argv.includes('--full');
// Only the tests of the peers use the lowest Node, and they have time to get it.
const names = isFull ? Object.keys(PROGRAMS).filter((name) => name !== 'node-lowest') : ['redis'];

for (const name of names) {
  try {
    console.log(`${name}: ${await findProgram(name as ProgramName)}`);
  } catch (error) {
    console.error((error as Error).message);
    process.exitCode = 1;
  }
}
if (isFull) for (const version of [6, 7] as const) console.log(`prisma: ${await installPrisma(version)}`);
