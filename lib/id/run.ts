import { IdGenError } from '../errors.js';

export type Id = string | bigint | number;
export type IdType = 'string' | 'bigint' | 'number';

/** The numbers `first`, `first + step`, and so on: `count` of them, of which `used` have been handed out. */
export class Run {
  used = 0;

  constructor(
    readonly first: bigint,
    readonly step: number,
    readonly count: number,
    /** For `serial`: the time that the numbers show, as `yyyyMMddHHmm` in its zone. */
    readonly localTime = '',
  ) {}

  at(index: number): bigint {
    return this.first + BigInt(index * this.step);
  }
}

/** Turns one number of a run into what the caller asked for. */
export interface Formatter {
  format(run: Run, index: number): Id;
}

export const MAX_SAFE = BigInt(Number.MAX_SAFE_INTEGER);

export const bigintFormatter: Formatter = { format: (run, index) => run.at(index) };

export const numberFormatter: Formatter = {
  format(run, index) {
    const value = run.at(index);
    if (value > MAX_SAFE) throw unsafeNumber(`${value} is`);
    return Number(value);
  },
};

export function unsafeNumber(subject: string): IdGenError {
  return new IdGenError(
    'UNSAFE_NUMBER',
    `${subject} above 2^53 - 1, where a number loses digits. Use a string or a bigint, or the layout 'safe-integer'.`,
  );
}

/** Puts a partition into the low bits of each number. */
export function partitionedFormatter(formatter: Formatter, partitionOf: () => number): Formatter {
  return {
    format: (run, index) => formatter.format(new Run(run.at(index) + BigInt(partitionOf()), 1, 1), 0),
  };
}
