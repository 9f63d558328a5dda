import type { Readable } from 'node:stream';
import { IdGenError } from '../errors.js';

const MAX_LINE_LENGTH = 1024;
/** A carriage return at the end of a chunk may be the first half of a line end. */
const LINE_END = /\r\n|\n|\r(?!$)/;

/** The lines of a stream, as many at a time as have come. Unlike `readline`, it does not hoard an endless line. */
export async function* linesOf(input: Readable): AsyncGenerator<string[]> {
  let rest = '';
  for await (const chunk of input.setEncoding('utf8')) {
    const lines = `${rest}${chunk}`.split(LINE_END);
    const tooLong = lines.findIndex((line) => line.length > MAX_LINE_LENGTH);
    if (tooLong >= 0) {
      yield lines.slice(0, tooLong);
      throw new IdGenError('INVALID_ID', `A line is over ${MAX_LINE_LENGTH} characters. Give one ID a line.`);
    }
    rest = lines.pop() ?? '';
    yield lines;
  }
  yield [rest];
}
