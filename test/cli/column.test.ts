import { Readable } from 'node:stream';
import fc from 'fast-check';
import { columnOf } from '../../lib/cli/column.js';

async function read(input: string | Buffer, column?: string, size = 1000) {
  const bytes = Buffer.from(input);
  const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
    bytes.subarray(at * size, (at + 1) * size),
  );
  const cells = [];
  for await (const cell of columnOf(Readable.from(chunks), column)) cells.push(cell);
  return cells;
}

const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le');

it.each<[string, string | Buffer, string?]>([
  ['a list', 'É-1\nÉ-2'],
  ['a list with a mark, blank lines and spaces', '\uFEFF\r\n É-1 \r\n\r\nÉ-2\r\n'],
  ['a list with a header and quotes', '"Number"\r"É-1"\r"É-2"\r'],
  ['a list with empty columns', 'number;;\nÉ-1;;\n;;\nÉ-2;;\n'],
  ["a list under Excel's hint", 'sep=,\nnumber\nÉ-1\nÉ-2'],
  ['drafts', 'number\nÉ-1\n\\N\nNULL\n""\nÉ-2\n'],
  ['commas', 'to,Number\n"Doe, ""J""\nLtd; Co",É-1\n5" nails, "É-2"\n', 'number'],
  ['semicolons', 'total, net;number\n1,50;É-1\n2;É-2\n', 'number'],
  ['a title above the header', 'sep=;\nInvoices, 2027\n\nto;number\na;É-1\nb;É-2\n', 'number'],
  ['a place', '1,50;É-1\n2;É-2\n', '2'],
  ['a place under a header', 'line1,number\na,É-1\nb,É-2\n', '2'],
  ['tabs in UTF-16', utf16('to\tnumber\r\n上\tÉ-1\r\nb\tÉ-2\r\n'), 'number'],
  ['UTF-16 with the high byte first', utf16('É-1\r\nÉ-2\r\n').swap16()],
  ['psql', ' number \n--------\n É-1\n \n É-2\n(3 rows)\n\n'],
  ['psql with columns', ' to | number \n----+--------\n "a | É-1\n b  | É-2\n(2 Zeilen)\n', 'number'],
  ['mysql', '+--------+\n| number |\n+--------+\n| É-1    |\n| É-2    |\n+--------+\n'],
])('reads %s', async (...[, input, column]) => {
  for (const size of [3, 1000]) expect(await read(input, column, size)).toEqual(['É-1', 'É-2']);
});

it('keeps the commas and bars of numbers in a list', async () => {
  for (const header of ['', 'number\n'])
    expect(await read(`${header}A,1|x\nA;2\n`)).toEqual(['A,1|x', 'A;2']);
});

it('reads nothing from an empty table, and loses no number after many drafts', async () => {
  for (const input of ['', 'number', ' number \n--------\n(0 rows)\n']) expect(await read(input)).toEqual([]);
  expect(await read(`${'\n'.repeat(30)}A-1`)).toEqual(['A-1']);
});

it('minds another encoding only in its own column', async () => {
  const input = Buffer.from('to,number\nRené,A-1\n', 'latin1');
  expect(await read(input, 'number')).toEqual(['A-1']);
  await expect(read(input, 'to')).rejects.toThrow('Save it as "CSV UTF-8"');
});

it.each([
  ['to,number\na,A-1', undefined, 'Choose a column with --column. The first row has "to", "number".'],
  ['to,number\na,A-1', 'no', 'No column is named "no".'],
  ['to,number\na,A-1', '3', 'There is no column 3.'],
  ['number,number\nA-1,A-2', 'number', 'Several columns are named'],
  ['PK\u0003\u0004\0\0', undefined, 'not text in UTF-8'],
  ['A-1\n"A-2\nA-3\n', undefined, 'Quote Not Closed'],
  [`A-1\n${'1'.repeat(1_100_000)}`, undefined, 'Max Record Size'],
])('names what is wrong with an input (%#)', async (input, column, message) => {
  await expect(read(input, column, 65_536)).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringContaining(message),
  });
});

it('reads every row of a long table, whatever the other cells hold', async () => {
  const text = fc.string({ unit: fc.constantFrom(...'a1é ,;|\t"\n\r') });
  const property = fc.asyncProperty(fc.constantFrom(...',;\t'), text, async (delimiter, other) => {
    const numbers = Array.from({ length: 3000 }, (_, at) => `INVOICE/2027/${at}`);
    const rows = [['', 'to', 'number'], ...numbers.map((number) => ['', other, number])];
    const cell = (text: string) => text && `"${text.replaceAll('"', '""')}"`;
    const input = rows.map((row) => row.map(cell).join(delimiter)).join('\r\n');
    expect(await read(input, 'number')).toEqual(numbers);
  });
  await fc.assert(property, { seed: 1, numRuns: 12 });
});
