import { type Reader, Run } from '../id/run.js';
import type { Stock } from './batcher.js';
import type { Clock } from './clock.js';

/** UUIDs need no numbers from anywhere: the stock never runs out, and the reader makes each one. */
export class Uuids implements Stock, Reader {
  readonly maxCount = 1_000_000;
  private readonly run = new Run(0n, 0, Infinity);

  constructor(
    private readonly clock: Clock,
    private readonly version: 4 | 7,
    private readonly prefix: string,
  ) {}

  read(): string {
    return this.prefix + this.clock.uuid(this.version);
  }

  current(): Run {
    return this.run;
  }

  require(): Run {
    return this.run;
  }

  async supply(): Promise<readonly Run[]> {
    return [this.run];
  }
}
