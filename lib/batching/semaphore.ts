/** Lets a fixed number of calls run at once, and the others in their order. */
export class Semaphore {
  // A queue of two stacks: `shift` on a long array takes time in proportion to its length.
  private arrived: (() => void)[] = [];
  private due: (() => void)[] = [];

  constructor(private free: number) {}

  get isFull(): boolean {
    return this.free === 0;
  }

  async pass<T>(work: () => Promise<T>): Promise<T> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.arrived.push(resolve));
    try {
      return await work();
    } finally {
      if (this.due.length === 0) [this.due, this.arrived] = [this.arrived.reverse(), this.due];
      const next = this.due.pop();
      if (next) next();
      else this.free++;
    }
  }
}
