/** Runs `work` once for all callers, and again only after it has failed or been reset. */
export class Once<Result = void> {
  isDone = false;
  private result: Promise<Result> | undefined = undefined;

  constructor(private readonly work: () => Promise<Result>) {}

  run(): Promise<Result> {
    return (this.result ??= this.work().then(
      (result) => {
        this.isDone = true;
        return result;
      },
      (error: unknown) => {
        this.reset();
        throw error;
      },
    ));
  }

  reset(): void {
    [this.isDone, this.result] = [false, undefined];
  }
}

/** Callers that come while `work` is running share that run. */
export function singleFlight<Result>(work: () => Promise<Result>): () => Promise<Result> {
  let running: Promise<Result> | undefined;
  return () => (running ??= work().finally(() => (running = undefined)));
}
