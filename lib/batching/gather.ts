import { nextTick } from 'node:process';

interface Batch<Request, Reply> {
  readonly requests: Request[];
  readonly replies: Promise<readonly Reply[]>;
  send(): void;
}

/** Sends the requests that are made together, and that have the same key, as one. */
export class Gatherer<Request, Reply> {
  private readonly batches = new Map<string, Batch<Request, Reply>>();

  /** `send` gives a reply for each request, in their order. */
  constructor(
    private readonly maxRequests: number,
    private readonly send: (requests: readonly Request[], key: string) => Promise<readonly Reply[]>,
  ) {}

  add(request: Request, key = ''): Promise<Reply> {
    let batch = this.batches.get(key);
    if (batch?.requests.length === this.maxRequests) batch = void batch.send();
    batch ??= this.begin(key);
    const at = batch.requests.push(request) - 1;
    return batch.replies.then((replies) => replies[at] as Reply);
  }

  private begin(key: string): Batch<Request, Reply> {
    const requests: Request[] = [];
    let resolve: (replies: Promise<readonly Reply[]>) => void;
    const batch: Batch<Request, Reply> = {
      requests,
      replies: new Promise((settle) => (resolve = settle)),
      send: () => {
        if (this.batches.get(key) !== batch) return;
        this.batches.delete(key);
        resolve(this.send(requests, key));
      },
    };
    this.batches.set(key, batch);
    // By then, all who were served by the last reply have called again.
    nextTick(batch.send);
    return batch;
  }
}
