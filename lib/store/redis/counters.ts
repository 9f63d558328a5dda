import { nextTick } from 'node:process';
import { type Clock, keepAlive } from '../../batching/clock.js';
import type { Deadline } from '../../batching/deadline.js';
import { IdGenError, isTransient, reasonOf } from '../../errors.js';
import type { CounterGroup, CounterStore, CountReply, CountRequest, Fill } from '../counters.js';
import type { ScriptHost, ScriptHosts } from './runner.js';
import { type Action, CounterScript, type Requests } from './counter-script.js';
import { updatePin } from './pin-script.js';

/** More keys in one call save little, and leave this process idle while Redis works on them. */
const MAX_KEYS = 64;
const RETRY_MS = 20;
const FROM_LEDGER: CountReply = { kind: 'ledger' };

interface Caller {
  readonly deadline: Deadline;
  resolve(reply: CountReply): void;
  reject(error: unknown): void;
}

/** The requests of one script call, and who waits for each. */
interface Batch {
  readonly requests: [CountRequest, ...CountRequest[]];
  readonly callers: Caller[];
}

/** The counters of a list of Redis hosts. Requests that are made together for one tag share a script call. */
export class RedisCounters implements CounterStore {
  private readonly script: CounterScript;
  private readonly gathering = new Map<CounterGroup, Batch>();
  /** Set once a host turns out to keep keys on different nodes. */
  private oneKeyEach = false;
  /** When the first of the requests was sent that the first host has failed in a row. */
  private failingSince = Infinity;

  /** `patienceMs` is how long a host must fail before `raise` and `pin` go on without it. */
  constructor(
    private readonly hosts: ScriptHosts,
    private readonly namespace: string,
    private readonly clock: Clock,
    private readonly patienceMs = 0,
  ) {
    this.script = new CounterScript(namespace, clock);
  }

  take(request: CountRequest, deadline: Deadline): Promise<CountReply> {
    return new Promise((resolve, reject) => {
      const caller = { deadline, resolve, reject };
      if (this.oneKeyEach || request.atLeast !== undefined || request.knownHigh !== undefined) {
        void this.send('take', { requests: [request], callers: [caller] });
      } else {
        this.gather(request, caller);
      }
    });
  }

  fill(request: CountRequest, fill: Fill, deadline: Deadline): Promise<CountReply> {
    return new Promise((resolve, reject) => {
      void this.send('fill', { requests: [request], callers: [{ deadline, resolve, reject }] }, fill);
    });
  }

  async release(request: CountRequest): Promise<void> {
    await this.hosts.onEach((host) => this.script.run(host, 'release', [request]));
  }

  raise(request: CountRequest): Promise<(CountReply | IdGenError)[]> {
    return this.onEach(async (host) => {
      const [line] = await this.script.run(host, 'raise', [request]);
      return this.script.read(line, host, request);
    });
  }

  async pin(name: string, update?: (stored: string) => string): Promise<string[]> {
    const values = await this.onEach((host) => updatePin(host, this.namespace, name, update));
    return values.filter((value) => typeof value === 'string');
  }

  /** The first host may hold the numbers of `ledger: 'redis'`, so one lost reply is not taken for an outage. */
  private async onEach<T>(work: (host: ScriptHost) => Promise<T>): Promise<(T | IdGenError)[]> {
    const { clock } = this;
    for (;;) {
      const sentAt = clock.monotonicMs();
      const replies = await this.hosts.onEach(work);
      this.failingSince = isTransient(replies[0]) ? Math.min(this.failingSince, sentAt) : Infinity;
      if (this.failingSince === Infinity || clock.monotonicMs() >= this.failingSince + this.patienceMs)
        return replies;
      await keepAlive(clock.sleep(RETRY_MS));
    }
  }

  private gather(request: CountRequest, caller: Caller): void {
    const batch = this.gathering.get(request.group);
    const first = batch?.requests[0];
    if (batch && first?.period === request.period && first.untilMs === request.untilMs) {
      batch.requests.push(request);
      if (batch.callers.push(caller) === MAX_KEYS) this.flush(request.group);
      return;
    }
    this.flush(request.group);
    this.gathering.set(request.group, { requests: [request], callers: [caller] });
    // By then, all who were served by the last reply have called again.
    nextTick(() => this.flush(request.group));
  }

  private flush(group: CounterGroup): void {
    const batch = this.gathering.get(group);
    this.gathering.delete(group);
    if (batch) void this.send('take', batch);
  }

  private async send(action: Action, { requests, callers }: Batch, fill?: Fill): Promise<void> {
    const deadline: Deadline = { atMs: Math.max(...callers.map(({ deadline }) => deadline.atMs)) };
    for (const caller of callers) caller.deadline.waitsFor = deadline;
    const batchSize = requests.reduce((sum, { count }) => sum + count, 0);
    const how = { batchSize, firstHostOnly: !requests[0].group.ledgerNames };
    try {
      const replies = await this.hosts.onFirst(
        (host) => this.run(host, action, requests, fill),
        how,
        deadline,
      );
      callers.forEach(({ resolve, reject }, at) => {
        const reply = replies?.[at] ?? FROM_LEDGER;
        if (reply instanceof IdGenError) reject(reply);
        else resolve(reply);
      });
    } catch (error) {
      for (const { reject } of callers) reject(error);
    }
  }

  private async run(
    host: ScriptHost,
    action: Action,
    requests: Requests,
    fill?: Fill,
  ): Promise<(CountReply | IdGenError)[]> {
    this.oneKeyEach ||= host.isCluster;
    if (this.oneKeyEach && requests.length > 1) {
      return (await Promise.all(requests.map((request) => this.run(host, action, [request])))).flat();
    }
    try {
      const lines = await this.script.run(host, action, requests, fill);
      return requests.map((request, at) => this.script.read(lines[at], host, request));
    } catch (error) {
      // A proxy in front of several nodes says so only now.
      if (requests.length === 1 || !reasonOf(error).includes('CROSSSLOT')) throw error;
      this.oneKeyEach = true;
      return this.run(host, action, requests);
    }
  }
}
