// Reading and setting counters: `peek`, `raise` and `counters`.
import type { Deadline } from '../../batching/deadline.js';
import { IdGenError } from '../../errors.js';
import { counterRowPrefix, max, numberAbove } from '../../ledger/counter-row.js';
import type { Call, Page } from '../../options/call.js';
import { Counter } from './counter.js';
import type { Moment } from './periods.js';
import { aboveGap, ensureEndlessBlock } from './refill.js';
import type { CounterSetup } from './setup.js';

export interface CounterEntry {
  /** Empty where there is none. */
  scope: string;
  /** Digits such as `20270102`, for a `serial` whose count restarts. Else empty. */
  period: string;
  /** The number that the next call would get, as decimal text. */
  next: string;
}

export interface CountersPage {
  counters: CounterEntry[];
  /** Set if there may be more. Pass it as the option `after`. */
  after?: string;
}

export interface RaiseResult {
  /** False for a `segment`: other running processes first use up the ranges that they hold. */
  everywhere: boolean;
}

export interface CounterControls {
  peek(call: Call, deadline: Deadline): Promise<string>;
  raise(used: bigint, call: Call, deadline: Deadline): Promise<RaiseResult>;
  list(page: Page, deadline: Deadline): Promise<CountersPage>;
}

/** The moment that a call with no date would show now. */
export async function presentOf(
  setup: CounterSetup,
  scope: string,
  deadline: Deadline,
): Promise<Moment | undefined> {
  const { periods, store } = setup;
  while (periods) {
    const { present } = periods;
    const counter = new Counter(setup, scope, present.period);
    await counter.prepare(deadline);
    const reply = await counter.ask(counter.request(0, present.untilMs), undefined, deadline);
    if (reply.kind === 'ledger') return periods.learn(store.clock.wallMs());
    if (reply.kind !== 'period') return present;
    periods.learn(reply.nowMs, reply.stored);
  }
  return undefined;
}

/** The next number. `usesBlocks` is false where calls go past Redis. */
export async function peek(counter: Counter, usesBlocks: boolean, deadline: Deadline): Promise<bigint> {
  const { setup } = counter;
  await counter.prepare(deadline);
  const reply = usesBlocks
    ? await counter.ask(counter.request(0, undefined), undefined, deadline)
    : undefined;
  if (reply?.kind === 'granted') return reply.first;
  if (reply?.kind === 'empty') counter.seen = max(counter.seen, reply.last);
  else await counter.adopt();
  const high = setup.ledger ? await setup.ledger.read(counter.row, deadline) : aboveGap(setup, counter.seen);
  return counter.boundedRun(numberAbove(setup.rule, max(high, counter.seen)), 1).first;
}

/** The ledger comes first, so that a block which is reserved from now on lies above `used`. */
export async function raise(
  counter: Counter,
  used: bigint,
  usesBlocks: boolean,
  deadline: Deadline,
): Promise<void> {
  const { setup } = counter;
  await counter.prepare(deadline);
  if (setup.ledger) await setup.ledger.raise(counter.row, used, deadline);
  else await ensureEndlessBlock(counter, deadline);
  counter.seen = max(counter.seen, used);
  // Under `ledger: 'redis'`, counters live on the first host alone.
  const error = (await counter.tellHosts()).slice(0, setup.ledger ? undefined : 1).find(Boolean);
  if (!error || !usesBlocks) return;
  const advice = 'It may still hold lower numbers of this counter. Raise again when it is back.';
  throw new IdGenError(error.code, `${error.message} ${advice}`, error.facts);
}

export async function list(
  setup: CounterSetup,
  usesBlocks: boolean,
  { after, limit }: Page,
  deadline: Deadline,
): Promise<CountersPage> {
  const { ledger, namespace, tag } = setup;
  const listRows = ledger?.ledger.list?.bind(ledger.ledger);
  if (!ledger || !listRows) {
    const message =
      "counters needs a ledger that can list its rows, such as sqlLedger. ledger: 'redis' cannot.";
    throw new IdGenError('INVALID_OPTIONS', message, { option: 'ledger' });
  }
  const rows = await ledger.call(deadline, () =>
    listRows(counterRowPrefix(namespace, tag), { after, limit }),
  );
  const entries = rows.map(async ({ name }): Promise<CounterEntry> => {
    const [, , scope = '', period = '']: string[] = JSON.parse(name);
    return {
      scope,
      period,
      next: String(await peek(new Counter(setup, scope, period), usesBlocks, deadline)),
    };
  });
  return { counters: await Promise.all(entries), ...(rows.length === limit && { after: rows.at(-1)?.name }) };
}
