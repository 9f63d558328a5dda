import { createReadStream } from 'node:fs';
import { quote, reasonOf } from '../errors.js';
import type { AuditReport } from '../generators/controls.js';
import { readTag } from '../options/call.js';
import { tidy } from '../options/values.js';
import { columnOf } from './column.js';
import { type Command, REDIS_FLAGS, TEXT, usageError } from './command.js';
import { optionsOf } from './options.js';
import { callOf, SCOPE_FLAGS, withTag } from './session.js';

type Finding =
  { finding: 'missing'; from: string; to: string } | { finding: 'repeated' | 'foreign'; number: string };

async function* bytesOf(file: string | undefined): AsyncGenerator<Buffer> {
  try {
    yield* file === undefined || file === '-' ? process.stdin : createReadStream(file);
  } catch (error) {
    throw usageError(`The input cannot be read: ${reasonOf(error)}`);
  }
}

function findingsOf({ missing, repeated, foreign }: AuditReport): Finding[] {
  return [
    ...missing.map((stretch): Finding => ({ finding: 'missing', ...stretch })),
    ...repeated.map((number): Finding => ({ finding: 'repeated', number })),
    ...foreign.map((number): Finding => ({ finding: 'foreign', number })),
  ];
}

/** Foreign text can hold anything, so it is quoted. */
function toText(row: Finding): string {
  if (row.finding === 'missing') return `missing ${row.from}${row.to === row.from ? '' : ` to ${row.to}`}`;
  return `${row.finding} ${row.finding === 'foreign' ? quote(row.number) : row.number}`;
}

export const audit: Command = {
  flags: { ...REDIS_FLAGS, ...SCOPE_FLAGS, date: TEXT, from: TEXT, column: TEXT },
  maxArguments: 2,

  async run([givenTag, file], flags, output) {
    if (givenTag === undefined) throw usageError('Give a tag: idgen audit invoice numbers.csv.');
    const [tag, call] = [readTag(givenTag), { ...callOf(flags), from: tidy(flags.from) as string }];
    const numbers = columnOf(bytesOf(file), tidy(flags.column) as string | undefined);
    const findings = findingsOf(
      await withTag({ tag, scope: flags.scope, onlyReads: true }, optionsOf(flags), output, (ids) =>
        ids.audit(tag, numbers, call),
      ),
    );
    await output.rows(findings, toText);
    if (findings.length > 0) return false;
    await output.rows([{ whole: true }], () => 'No number is missing, repeated or foreign.');
    return true;
  },
};
