import { IdGenError, quote } from '../../errors.js';
import type { Formatter, Run } from '../run.js';
import type { LocalTime } from './local-time.js';
import type { Piece } from './pieces.js';

/** Prints the numbers of one call. `given` holds the text of each scope and value, at the place of its piece. */
export class PatternFormatter implements Formatter {
  // The text around the number is kept for as long as the time stays the same.
  private time: LocalTime | undefined = undefined;
  private head = '';
  private tail = '';
  private width = 0;
  /** The last text, without its check digits. */
  private unchecked = '';
  /** Where in the head or the tail the check digits go. */
  private check: { piece: Piece & { kind: 'check' }; inHead: boolean; at: number } | undefined = undefined;

  constructor(
    private readonly pieces: readonly Piece[],
    private readonly given: readonly string[],
    private readonly maxLength = Infinity,
  ) {}

  format(run: Run, index: number): string {
    const text = this.print(run, index);
    const problem = this.problemOf(text);
    if (!problem) return text;
    throw new IdGenError(
      'COUNTER_EXHAUSTED',
      `The count has outgrown its pattern, which ${problem}. Change the pattern.`,
      { field: 'pattern' },
    );
  }

  /** Why the text that was printed last may not be issued, as the end of a sentence about the pattern. */
  problemOf(text: string): string | undefined {
    if (text.length > this.maxLength && [...text].length > this.maxLength)
      return `prints ${quote(text)}. That has ${[...text].length} characters, and the limit is ${this.maxLength}`;
    const rule = this.check?.piece.check.problemOf?.(this.unchecked);
    return rule && `prints ${quote(text)}. ${rule}`;
  }

  print(run: Run, index: number): string {
    if (run.localTime !== this.time) this.layOut(run.localTime);
    const text = (this.unchecked =
      this.head + run.at(index).toString().padStart(this.width, '0') + this.tail);
    if (!this.check) return text;
    const { piece, inHead, at } = this.check;
    const cut = inHead ? at : text.length - this.tail.length + at;
    return text.slice(0, cut) + piece.check.compute(text) + text.slice(cut);
  }

  private layOut(time: LocalTime): void {
    let text = '';
    let inHead = true;
    this.pieces.forEach((piece, place) => {
      if (piece.kind === 'seq') [this.head, this.width, text, inHead] = [text, piece.width, '', false];
      else if (piece.kind === 'check') this.check = { piece, inHead, at: text.length };
      else if (piece.kind === 'date') text += piece.part.print(time);
      else text += piece.kind === 'text' ? piece.text : this.given[place];
    });
    this.tail = text;
    this.time = time;
  }
}
