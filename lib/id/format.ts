import type { Encoding } from './encodings.js';
import type { Id, Formatter, Run } from './run.js';

const ZERO = 48;

/** How one generator's numbers are written: a prefix, then the number in an encoding. */
export class Format implements Formatter {
  // Neighbours in a run differ only in their last digits, so the text before those is kept.
  private run: Run | undefined = undefined;
  private head = '';
  /** The head's characters, if it and three digits make the usual 19. */
  private codes: number[] | undefined = undefined;
  /** The value of the last digits, less `index * step`. */
  private tailAtZero = 0;
  private readonly tails: readonly string[];

  constructor(
    readonly prefix: string,
    private readonly encoding: Encoding,
    private readonly maxId: bigint,
  ) {
    this.tails = encoding.tails;
  }

  print(value: bigint): string {
    return this.prefix + this.encoding.encode(value);
  }

  /** The number that an ID stands for, or `undefined` if it is not one of this format's. */
  parse(id: Id): bigint | undefined {
    let value: bigint | undefined;
    if (typeof id === 'bigint') value = id;
    else if (typeof id === 'number') value = Number.isSafeInteger(id) ? BigInt(id) : undefined;
    else if (id.startsWith(this.prefix)) value = this.encoding.decode(id.slice(this.prefix.length));
    return value !== undefined && value >= 0n && value <= this.maxId ? value : undefined;
  }

  format(run: Run, index: number): string {
    const tail = this.tailAtZero + index * run.step;
    if (run !== this.run || tail < 0 || tail >= this.tails.length) return this.formatAnew(run, index);
    return this.codes === undefined ? this.head + this.tails[tail]! : join19(this.codes, tail | 0);
  }

  private formatAnew(run: Run, index: number): string {
    const value = run.at(index);
    const text = this.print(value);
    const { tailLength } = this.encoding;
    if (index + 1 < run.count && text.length - this.prefix.length > tailLength) {
      this.run = run;
      this.head = text.slice(0, -tailLength);
      this.codes = text.length === 19 && this.tails.length === 1000 ? codesOf(this.head) : undefined;
      this.tailAtZero = Number(value % BigInt(this.tails.length)) - index * run.step;
    }
    return text;
  }
}

function codesOf(text: string): number[] {
  const codes: number[] = [];
  for (let at = 0; at < text.length; at++) codes.push(text.charCodeAt(at));
  return codes;
}

/** V8 joins long strings lazily, and pays at their first use. This builds one whole, in half the time. */
function join19(c: number[], tail: number): string {
  // prettier-ignore
  return String.fromCharCode(
    c[0]!, c[1]!, c[2]!, c[3]!, c[4]!, c[5]!, c[6]!, c[7]!, c[8]!, c[9]!, c[10]!, c[11]!, c[12]!, c[13]!, c[14]!, c[15]!,
    ZERO + ((tail / 100) | 0), ZERO + (((tail / 10) | 0) % 10), ZERO + (tail % 10),
  );
}
