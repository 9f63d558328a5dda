import { type Formatter, Run } from '../id/run.js';
import type { Stock } from '../batching/batcher.js';
import type { Clock } from '../batching/clock.js';

/** UUIDs need no numbers from anywhere: the stock never runs out, and the formatter makes each one. */
export class Uuids implements Stock, Formatter {
  readonly maxCount = 1_000_000;
  private readonly run = new Run(0n, 0, Infinity);

  constructor(
    private readonly clock: Clock,
    private readonly version: 4 | 7,
    private readonly prefix: string,
  ) {}

  format(): string {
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
