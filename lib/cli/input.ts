import { IdGenError } from '../errors.js';
import { linesOf } from './lines.js';
import type { Output } from './output.js';

/** What JSON, CSV or a SQL client's table puts around an ID. */
const WRAPPING = /^[\s"'`“‘[|]+|[\s"'`”’\]|,;]+$/g;

/**
 * Writes a row for each ID among the arguments, or with none, on standard input. One that is not an ID is reported,
 * and the rest are still read. Resolves to whether all were IDs.
 */
export async function convertEach<Row>(
  args: string[],
  output: Output,
  toRow: (id: string) => Row,
  toText: (row: Row) => string,
): Promise<boolean> {
  const piped = args.length === 0;
  let [lineNumber, allRead] = [0, true];
  for await (const lines of piped ? linesOf(process.stdin) : [args]) {
    const rows = lines.flatMap((line) => {
      lineNumber++;
      const id = line.replace(WRAPPING, '');
      if (piped && id === '') return [];
      try {
        return [toRow(id)];
      } catch (error) {
        if (!(error instanceof IdGenError) || error.code !== 'INVALID_ID') throw error;
        output.error(error, piped ? lineNumber : undefined);
        allRead = false;
        return [];
      }
    });
    await output.rows(rows, toText);
  }
  return allRead;
}
