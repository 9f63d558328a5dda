import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { bundled } from '../../support/bundle.js';
import { nowMs } from '../../support/wait.js';
import type { Erasure, Request } from './books.js';
import type { Answer, Order } from './worker.js';

interface Asked {
  order: Order;
  child: ChildProcess;
  answer: Promise<Answer>;
  resolve(answer: Answer): void;
}

/** The processes that serve requests, in turn. What a killed one was asked goes to another, as a client's retry would. */
export class Workers {
  private readonly started: ChildProcess[] = [];
  private readonly serving: ChildProcess[] = [];
  private readonly asked = new Map<number, Asked>();
  private turn = 0;

  constructor(private readonly urls: string[]) {}

  async add(): Promise<void> {
    const child = fork(await bundled(new URL('worker.ts', import.meta.url)), this.urls, { execArgv: [] });
    this.started.push(child);
    const [first] = await Promise.race([once(child, 'message'), once(child, 'exit')]);
    if (first !== 'ready') throw new Error(`A process ended with ${first} at its boot.`);
    child.on('message', (answer: Answer) => {
      const asked = this.asked.get(answer.key);
      if (asked?.child === child && this.asked.delete(answer.key)) asked.resolve(answer);
    });
    // A crash must fail its requests, or the run would wait for ever.
    child.on('exit', (code) => {
      for (const { order, resolve } of this.heldBy(child))
        resolve({ key: order.key, error: { code: 'a crash', message: `exit code ${code}` } });
      if (this.serving.includes(child)) this.serving.splice(this.serving.indexOf(child), 1);
    });
    this.serving.push(child);
  }

  ask(url: string, request: Request | Erasure): Promise<Answer> {
    const order = { ...request, url, key: this.turn };
    let resolve!: Asked['resolve'];
    const answer = new Promise<Answer>((settle) => (resolve = settle));
    this.send({ order, answer, resolve });
    return answer;
  }

  /** Kills the oldest. Gives how many requests it held, and how long it took until others had answered them. */
  async kill(): Promise<{ held: number; recoveryMs: number }> {
    const [child, startMs] = [this.serving.shift()!, nowMs()];
    child.kill('SIGKILL');
    const held = this.heldBy(child);
    for (const asked of held) this.send(asked);
    await Promise.all(held.map(({ answer }) => answer));
    return { held: held.length, recoveryMs: Math.round(nowMs() - startMs) };
  }

  async stop(): Promise<void> {
    for (const child of this.started) child.kill('SIGKILL');
  }

  private heldBy(child: ChildProcess): Asked[] {
    return [...this.asked.values()].filter((asked) => asked.child === child);
  }

  private send(asked: Omit<Asked, 'child'>): void {
    const child = this.serving[this.turn++ % this.serving.length];
    this.asked.set(asked.order.key, { ...asked, child });
    child.send(asked.order);
  }
}
