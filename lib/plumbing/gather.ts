import { nextTick } from 'node:process';

interface Group<Request, Reply> {
  readonly requests: Request[];
  readonly replies: Promise<readonly Reply[]>;
  weight: number;
  start(): void;
}

/** Sends the requests that are made together, and that have the same key, as one. */
export class Gatherer<Request, Reply> {
  /** By key, the group that a new request joins. */
  private readonly open = new Map<string, Group<Request, Reply>>();

  /**
   * `send` gives a reply for each request, in their order. More can join until it calls `take`, so a sender that must
   * wait for its connection calls that last. The requests of a group weigh at most `limit` in all.
   */
  constructor(
    private readonly send: (take: () => readonly Request[], key: string) => Promise<readonly Reply[]>,
    private readonly limit = Infinity,
    private readonly weigh: (request: Request) => number = () => 1,
  ) {}

  add(request: Request, key = ''): Promise<Reply> {
    const weight = this.weigh(request);
    let group = this.open.get(key);
    if (group && group.weight + weight > this.limit) group = void group.start();
    group ??= this.begin(key);
    group.weight += weight;
    const at = group.requests.push(request) - 1;
    return group.replies.then((replies) => replies[at] as Reply);
  }

  private begin(key: string): Group<Request, Reply> {
    let resolve: ((replies: Promise<readonly Reply[]>) => void) | undefined;
    const take = (): Request[] => {
      if (this.open.get(key) === group) this.open.delete(key);
      return group.requests;
    };
    const start = (): void => {
      if (!resolve) return;
      const sent = this.send(take, key);
      // A connection that fails may never come to take the requests.
      sent.catch(take);
      resolve = void resolve(sent);
    };
    const replies = new Promise<readonly Reply[]>((settle) => (resolve = settle));
    const group: Group<Request, Reply> = { requests: [], replies, weight: 0, start };
    this.open.set(key, group);
    // By then, all who were served by the last reply have called again.
    nextTick(start);
    return group;
  }
}
