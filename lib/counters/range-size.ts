const MAX_GROWTH = 8;

/** How many numbers to reserve next: as many as the last range suggests will be used in `lastsMs`. */
export class RangeSize {
  private size = 0;
  private takenAt = 0;

  constructor(
    private readonly min: number,
    private readonly max: number,
    private readonly lastsMs: number,
  ) {}

  /** Reserves a range through `reserve`. `wanted` is how many numbers callers wait for. A failure says nothing of demand. */
  async take<T>(at: number, wanted: number, reserve: (size: number) => Promise<T>): Promise<T> {
    const growth = Math.min(MAX_GROWTH, this.lastsMs / Math.max(1, at - this.takenAt));
    const size = Math.min(this.max, Math.max(this.min, wanted, Math.ceil(this.size * growth)));
    const range = await reserve(size);
    [this.size, this.takenAt] = [size, at];
    return range;
  }
}
