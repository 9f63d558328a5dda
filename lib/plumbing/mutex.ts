/** Runs one piece of work at a time for each key, in the order of arrival. */
export class KeyedMutex {
  /** By key, the last work in line. */
  private readonly last = new Map<string, Promise<unknown>>();

  isLocked(key: string): boolean {
    return this.last.size > 0 && this.last.has(key);
  }

  /** Where nothing is in line, `work` starts before this returns. */
  async run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = this.last.get(key)?.then(work, work) ?? work();
    this.last.set(key, result);
    try {
      return await result;
    } finally {
      if (this.last.get(key) === result) this.last.delete(key);
    }
  }
}
