// Every strategy through every interface that it has.
import type { App } from './app.js';
import type { Entrant, Network, Pace } from './measure.js';
import * as peers from './peers.js';
import { ENCODINGS, isInMemory, isNumeric, isTimed, type Strategy } from './strategies.js';
import { upsert } from './upsert.js';

export type Entry = [ours: Entrant, callers: number[], peers?: Entrant[], pace?: Pace];

/**
 * Several times the second that may be borrowed, so that borrowing cannot stand in for capacity. A Redis that has just
 * started has only four tickets for each second of its life, so without the rest this would measure its age.
 */
const SUSTAINED: Pace = { restMs: 10_000, warmUpMs: 3000, rounds: 5, roundMs: 1500 };

/** For calls that wait for a commit. They are too few to warm up quickly, and the disk's speed varies. */
export const COMMITTING: Pace = { warmUpMs: 1500, rounds: 9, roundMs: 250 };

export const ours = (name: string, prepare: Entrant['prepare'], isSync = false): Entrant => ({
  name,
  prepare,
  isSync,
});
const form = (tag: string): string => (tag === 'id' ? '' : ` ${tag}`);
const rows = ({ Marked }: App, count: number): object[] => Array.from({ length: count }, () => new Marked());

export const next = ours('next', (app) => () => app.ids.next('id'));
const nextBigInt = ours('nextBigInt', (app) => () => app.ids.nextBigInt('id'));

const nextMany = (count: number, tag = 'id'): Entrant =>
  ours(`nextMany(${count})${form(tag)}`, (app) => () => app.ids.nextMany(tag, count));

const nextSync = (tag = 'id'): Entrant =>
  ours(`nextSync${form(tag)}`, (app) => () => app.ids.nextSync(tag), true);

const assign = (count: number): Entrant =>
  ours(`assign(${count})`, (app) => () => app.ids.assign(rows(app, count)));

const save = (count: number): Entrant =>
  ours(`TypeORM save(${count})`, (app) => async () => {
    const entities = rows(app, count);
    await app.database.getRepository(app.Marked).save(entities);
    return entities;
  });

const parseId = (tag = 'id'): Entrant => ({
  name: `parseId${form(tag)}`,
  isSync: true,
  async prepare({ ids }) {
    const texts = await ids.nextMany(tag, 1024);
    let i = 0;
    return () => ids.parseId(texts[i++ & 1023] ?? '', tag);
  },
});

const sustained = ours('nextMany(10000) sustained', ({ ids }, notes) => async () => {
  const batch = await ids.nextMany('id', 10_000);
  const aheadMs = ids.parseId(batch.at(-1) ?? '', 'id').timestamp - Date.now();
  notes.aheadMs = Math.max(notes.aheadMs ?? aheadMs, aheadMs);
  return batch;
});

const WARM_SCOPES = 2000;

/** `scopeOf` names the scope of the nth call. Both sides have used the first `warm` scopes before. */
function overScopes(name: string, scopeOf: (n: number) => string, warm: number): Entry {
  async function calling(call: (scope: string) => Promise<string>): Promise<() => Promise<string>> {
    let n = 0;
    for (let done = 0; done < warm; done += 100)
      await Promise.all(Array.from({ length: 100 }, () => call(scopeOf(n++))));
    return () => call(scopeOf(n++));
  }
  return [
    ours(name, ({ ids }) => calling((scope) => ids.next('id', { scope }))),
    [256],
    [peers.upserting((pool) => calling((scope) => upsert(pool, scope)))],
    COMMITTING,
  ];
}

const SCOPES = [
  overScopes('next, warm scopes', (n) => `warm-${n % WARM_SCOPES}`, WARM_SCOPES),
  overScopes('next, new scopes', (n) => `new-${n}`, 0),
];

/** What a user would otherwise write, for one ID. */
const RIVALS: Record<Strategy, Entrant[]> = {
  ordered: peers.SCRIPT,
  snowflake: [peers.SAPPHIRE, peers.FLAKE],
  timestamp: peers.SCRIPT,
  counter: [peers.UPSERT],
  segment: [peers.NEXTVAL],
  serial: [peers.SERIAL_UPSERT],
  uuid: [peers.UUID_V7, peers.RANDOM_UUID],
};

function issuing(strategy: Strategy): Entry[] {
  const only = <T>(name: Strategy, ...items: T[]): T[] => (strategy === name ? items : []);
  const [local, remote] = [true, false].map((isSync) =>
    RIVALS[strategy].filter((peer) => !!peer.isSync === isSync),
  );
  const pace = strategy === 'counter' ? COMMITTING : undefined;
  const isUpserted = strategy === 'counter' || strategy === 'serial';
  const entries: (Entry | false)[] = [
    [next, [1], RIVALS[strategy], pace],
    [next, [64], remote, pace],
    // Upserts of one row take turns, so more callers would only make their queue longer.
    [next, [1024], isUpserted ? [] : remote],
    ...only<Entry>('counter', ...SCOPES),
    isNumeric(strategy) && [nextBigInt, [64]],
    isInMemory(strategy) && [nextSync(), [1], local],
    [nextMany(10), [1], only('counter', peers.upsertBy(10))],
    [
      nextMany(100_000),
      [1],
      [...only('ordered', peers.SAPPHIRE), ...only('counter', peers.upsertBy(100_000))],
    ],
    strategy === 'snowflake' && [sustained, [1], [], SUSTAINED],
    [assign(1), [1], only('snowflake', peers.OWN_ID)],
    [assign(1000), [1]],
    strategy === 'ordered' && [save(1), [1]],
    strategy === 'ordered' && [save(1000), [1]],
  ];
  return entries.filter((entry) => entry !== false);
}

/** Work that is all in the process, so that latency would tell nothing new. */
function formats(strategy: Strategy): Entry[] {
  if (strategy === 'uuid') return [[nextSync('v4'), [1], [peers.RANDOM_UUID]]];
  if (!isNumeric(strategy)) return [];
  const entries = ENCODINGS.map((tag): Entry => [
    isInMemory(strategy) ? nextSync(tag) : nextMany(1000, tag),
    [1],
  ]);
  if (!isTimed(strategy)) return entries;
  entries.push([parseId(), [1], strategy === 'timestamp' ? [] : [peers.SAPPHIRE_PARSE]]);
  return [...entries, ...ENCODINGS.map((tag): Entry => [parseId(tag), [1]])];
}

export function entriesOf(strategy: Strategy, network: Network): Entry[] {
  if (network === 'loopback') return [...issuing(strategy), ...formats(strategy)];
  if (isInMemory(strategy)) return [];
  return [
    [next, [1, 64], RIVALS[strategy]],
    [nextMany(100_000), [1]],
  ];
}
