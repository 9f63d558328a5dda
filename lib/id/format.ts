import type { Encoding } from './encodings.js';
import type { Id, Reader, Run } from './run.js';

/** How one generator's numbers are written: a prefix, then the number in an encoding. */
export class Format implements Reader {
  // Neighbours in a run differ only in their last digits, so the text before those is kept.
  private run: Run | undefined = undefined;
  private head = '';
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

  read(run: Run, index: number): string {
    const tail = this.tailAtZero + index * run.step;
    if (run === this.run && tail >= 0 && tail < this.tails.length) return this.head + this.tails[tail]!;
    return this.readAnew(run, index);
  }

  private readAnew(run: Run, index: number): string {
    const value = run.at(index);
    const text = this.print(value);
    const { tailLength } = this.encoding;
    if (index + 1 < run.count && text.length - this.prefix.length > tailLength) {
      this.run = run;
      this.head = text.slice(0, -tailLength);
      this.tailAtZero = Number(value % BigInt(this.tails.length)) - index * run.step;
    }
    return text;
  }
}
