import type { Encoding } from './encodings.js';
import type { Id, Formatter, Run } from './run.js';
import { toWords, type Words } from './words.js';

const ZERO = 48;

/** How one generator's numbers are written: a prefix, then the number in an encoding. */
export class Format implements Formatter {
  // Neighbours in a run differ only in their last digits, so the text before those is kept.
  private run: Run | undefined = undefined;
  private head = '';
  /** The head's characters, if it and three digits make the usual 19. */
  private codes: Head | undefined = undefined;
  /** The value of the last digits, less `index * step`. */
  private tailAtZero = 0;
  private readonly tails: readonly string[];
  private readonly max: Words;

  constructor(
    readonly prefix: string,
    private readonly encoding: Encoding,
    private readonly maxId: bigint,
  ) {
    this.tails = encoding.tails;
    this.max = toWords(maxId);
  }

  print(value: bigint): string {
    return this.prefix + this.encoding.encode(value);
  }

  /** The number that an ID stands for, or `undefined` if it is not one of this format's. */
  read(id: Id): Words | undefined {
    if (typeof id !== 'string') {
      const isWhole = typeof id === 'bigint' || Number.isSafeInteger(id);
      return isWhole && id >= 0 && id <= this.maxId ? toWords(BigInt(id)) : undefined;
    }
    const { prefix, max } = this;
    const words =
      prefix === '' || id.startsWith(prefix) ? this.encoding.decode(id, prefix.length) : undefined;
    return words && words.high <= max.high && (words.high < max.high || words.low <= max.low)
      ? words
      : undefined;
  }

  /** An ID that `read` takes, as it was written. Opaque text stays under its key, as a table may hold it so. */
  respell(id: Id): string {
    if (typeof id !== 'string') return this.print(BigInt(id));
    const { prefix, encoding } = this;
    return encoding.respell ? prefix + encoding.respell(id.slice(prefix.length)) : id;
  }

  format(run: Run, index: number): string {
    const tail = this.tailAtZero + index * run.step;
    if (run !== this.run || tail < 0 || tail >= this.tails.length) return this.formatAnew(run, index);
    return this.codes === undefined ? this.head + this.tails[tail] : join19(this.codes, tail | 0);
  }

  private formatAnew(run: Run, index: number): string {
    const value = run.at(index);
    const text = this.print(value);
    const { tailLength } = this.encoding;
    if (tailLength > 0 && index + 1 < run.count && text.length - this.prefix.length > tailLength) {
      this.run = run;
      this.head = text.slice(0, -tailLength);
      this.codes = text.length === 19 && this.tails.length === 1000 ? codesOf(this.head) : undefined;
      this.tailAtZero = Number(value % BigInt(this.tails.length)) - index * run.step;
    }
    return text;
  }
}

// prettier-ignore
type Head = readonly [
  number, number, number, number, number, number, number, number,
  number, number, number, number, number, number, number, number,
];

function isHead(codes: readonly number[]): codes is Head {
  return codes.length === 16;
}

function codesOf(text: string): Head | undefined {
  const codes: number[] = [];
  for (let at = 0; at < text.length; at++) codes.push(text.charCodeAt(at));
  return isHead(codes) ? codes : undefined;
}

/** V8 joins long strings lazily, and pays at their first use. This builds one whole, in half the time. */
function join19(c: Head, tail: number): string {
  // prettier-ignore
  return String.fromCharCode(
    c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8], c[9], c[10], c[11], c[12], c[13], c[14], c[15],
    ZERO + ((tail / 100) | 0), ZERO + (((tail / 10) | 0) % 10), ZERO + (tail % 10),
  );
}
