// Reads one column of a table, as spreadsheets and SQL clients save it.
import { pipeline } from 'node:stream';
import { CsvError, type Options, parse } from 'csv-parse';
import { parse as parseAll } from 'csv-parse/sync';
import { IdGenError, quote } from '../errors.js';
import { usageError } from './command.js';

/** The rarest in a cell comes first: a file with semicolons has commas in its amounts. */
const DELIMITERS = ['\t', ';', '|', ','];
/** The header must lie within this many characters, and rows. */
const [HEAD_LENGTH, HEAD_ROWS] = [65_536, 20];
const MAX_ROW_BYTES = 1_000_000;
const UTF_16: Record<string, string> = { fffe: 'utf-16le', feff: 'utf-16be' };
/** A rule, Excel's hint at the delimiter, the count under a table of `psql`, or a draft's missing number. */
const NO_VALUE = /^(?:[-+=]*|sep=.?|\(\d+ \p{L}+\)|NULL|\\N)$/u;
/** What bytes in another encoding come out as. */
const NOT_TEXT = /[\0\uFFFD]/;

interface Column {
  readonly delimiter: string | undefined;
  readonly index: number;
  /** The rows above the first value. */
  readonly headRows: number;
}

const optionsFor = (delimiter: string | undefined): Options => ({
  delimiter: delimiter ?? [],
  record_delimiter: ['\r\n', '\n', '\r'],
  // SQL clients draw their tables with bars, and quote nothing.
  quote: delimiter !== '|',
  ltrim: true,
  relax_quotes: true,
  relax_column_count: true,
  max_record_size: MAX_ROW_BYTES,
});

async function* decode(bytes: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  for await (const chunk of bytes) {
    decoder ??= new TextDecoder(UTF_16[chunk.toString('hex', 0, 2)]);
    yield decoder.decode(chunk, { stream: true });
  }
  yield decoder?.decode() ?? '';
}

function notText(): IdGenError {
  return usageError('The input is not text in UTF-8 or UTF-16. Save it as "CSV UTF-8".');
}

/** `wanted` is a column's name, or its place from 1. A table of one column needs neither. */
function findColumn(head: string, wanted: string | undefined): Column {
  if (head.includes('\0')) throw notText();
  const tables = DELIMITERS.map((delimiter) => {
    const rows = parseAll(head, { ...optionsFor(delimiter), to: HEAD_ROWS, skip_records_with_error: true });
    const cells = rows.map((row) => row.map((cell) => cell.trim()));
    const top = cells.findIndex((row) => !row.every((cell) => NO_VALUE.test(cell)));
    return { delimiter, rows: cells, top, first: cells[top] ?? [] };
  });
  const table = tables.find(({ first }) => first.length > 1) ?? tables[0];
  if (!table || table.top < 0) return { delimiter: undefined, index: 0, headRows: 0 };
  const { delimiter, top, first } = table;
  const names = first.filter(Boolean);
  const refusal = (problem: string): IdGenError =>
    usageError(`${problem} The first row has ${names.slice(0, 12).map(quote).join(', ')}.`);

  if (wanted !== undefined && !/^\d+$/.test(wanted)) {
    const isWanted = (cell: string): boolean => cell.toLowerCase() === wanted.toLowerCase();
    for (const { delimiter, rows } of tables) {
      const at = rows.findIndex((row) => row.some(isWanted));
      const header = rows[at];
      if (!header) continue;
      if (header.filter(isWanted).length > 1)
        throw refusal(`Several columns are named ${quote(wanted)}. Give --column the place of one, from 1.`);
      return { delimiter, index: header.findIndex(isWanted), headRows: at + 1 };
    }
    throw refusal(`No column is named ${quote(wanted)}.`);
  }

  // Every number has a digit, so a first row without one is a header.
  const isHeader = (cells: string[]): boolean => !/\d/.test(cells.join(''));
  if (wanted === undefined && !isHeader(first)) return { delimiter: undefined, index: 0, headRows: top };
  if (wanted === undefined && names.length > 1) throw refusal('Choose a column with --column.');
  const index = wanted === undefined ? first.findIndex(Boolean) : Number(wanted) - 1;
  const cell = first[index];
  if (cell === undefined) throw refusal(`There is no column ${wanted}.`);
  return { delimiter, index, headRows: isHeader([cell]) ? top + 1 : top };
}

/** Gives the cells that have a value. It holds only a little of the input at a time. */
export async function* columnOf(
  bytes: AsyncIterable<Buffer>,
  wanted: string | undefined,
): AsyncGenerator<string> {
  const chunks = decode(bytes);
  try {
    let head = '';
    for (let next; head.length < HEAD_LENGTH && !(next = await chunks.next()).done;) head += next.value;
    const { delimiter, index, headRows } = findColumn(head, wanted);
    const text = async function* (): AsyncGenerator<string> {
      yield head;
      yield* chunks;
    };
    // An error of the input ends the parser, and so reaches the loop.
    const parser = pipeline(text, parse({ ...optionsFor(delimiter), from: headRows + 1 }), () => undefined);
    for await (const first of parser) {
      // The rows that are ready are taken without a wait for each.
      for (let row = first as string[] | null; row; row = parser.read() as string[] | null) {
        const cell = row[index]?.trim() ?? '';
        if (NOT_TEXT.test(cell)) throw notText();
        if (!NO_VALUE.test(cell)) yield cell;
      }
    }
  } catch (error) {
    throw error instanceof CsvError ? usageError(`The input is not a table. ${error.message}.`) : error;
  } finally {
    await chunks.return(undefined);
  }
}
