import type { Redis } from 'ioredis';
import { type SimProcess, SimServer, type Snapshot, World } from './world.js';

/** Which clocks go wrong. State is lost only while one side's are not behind: that is where the promise ends. */
export const WEATHERS = ['redis behind', 'apps wrong', 'all wrong, state kept'] as const;

// Four IDs a millisecond, so that time is used up and any overlap shows.
const OPTIONS = {
  layout: { sequenceBits: 2 },
  generators: {
    snowflake: { strategy: 'snowflake', maxBorrowMs: 50 },
    timestamp: { strategy: 'timestamp', digits: 17 },
    counter: { strategy: 'counter', start: 3, step: 7 },
    serial: { strategy: 'serial', pattern: '{yyyyMMdd}-{seq:8}', timeZone: 'UTC' },
  },
};
const TAGS = ['ordered', ...Object.keys(OPTIONS.generators)];
const STEPS_MS = [0, 0, 1, 5, 200, 300, 1000, 5000, 20_000, 3_600_000];

/** Plays one seeded sequence of calls and faults, and returns each broken promise. */
export async function play(redis: Redis, seed: number, steps: number, edit?: (source: string) => string) {
  const world = new World(redis, seed);
  const { random, time } = world;
  const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)];
  const weather = WEATHERS[seed % WEATHERS.length];
  const [problems, issued, processes] = [[] as string[], new Set<string>(), [] as SimProcess[]];
  const lastOf = new Map<SimProcess, Record<string, string>>();
  let snapshots: Snapshot[] = [new Map()];
  let old: SimServer | undefined;

  const claim = (what: string) => (issued.has(what) ? problems.push(`repeat: ${what}`) : issued.add(what));
  if (edit) world.edit = edit;
  world.delayMs = () => (random() < 0.03 ? random() * 600 : random());
  world.echoMs = () => (random() < 0.05 ? random() * 2000 : undefined);
  // Stricter than "no repeat", which needs luck to fail: within a lane, each grant must lie above all before it.
  const ends = new Map<string, number>();
  const ticketEnds = new Map<string, number>();
  world.onReply = ([, stream, perTick], [count, , tick, position, lane, , clockMs, , slot]) => {
    if (
      !['ordered', 'ticket', 'timestamp17'].includes(String(stream)) ||
      clockMs === undefined ||
      count === 0
    )
      return;
    // And no ticket may hold the slot of `ordered`.
    if (stream === 'ticket' && tick % 512 !== slot)
      ticketEnds.set(`${tick % 512}/${lane}`, (tick + 512) * 256);
    if (stream === 'ordered' && slot > 0 && tick < (ticketEnds.get(`${slot}/${lane}`) ?? 0))
      problems.push(`repeat is possible: a ticket holds slot ${slot}`);
    const [space, from] = [`${stream} in lane ${lane}`, tick * Number(perTick) + position];
    if (from < (ends.get(space) ?? 0))
      problems.push(`repeat is possible: ${space} went back to tick ${tick}`);
    ends.set(space, from + count);
  };

  const expected = (error: any) => {
    if (!['CLOCK_SKEW', 'CLOSED', 'NO_TICKET'].includes(error.code)) problems.push(String(error));
  };
  const calls: { process: SimProcess; tag: string; ids: string[] }[] = [];
  const checkOrder = (last: Record<string, string>, key: string, id: string) => {
    if (id.padStart(20) <= (last[key] ?? '')) problems.push(`order: ${key} ${id} after ${last[key]}`);
    last[key] = id.padStart(20);
  };
  const call = async (process: SimProcess, tag: string, count: number) => {
    const [last, ids] = [lastOf.get(process)!, [] as string[]];
    calls.push({ process, tag, ids });
    for (const id of (await process.ids.nextMany(tag, count)) as string[]) {
      claim(`${tag === 'snowflake' ? 'ordered' : tag} ${id}`);
      // A serial's call can wait for its date, or in another period's queue, and so be answered after a later one.
      if (tag !== 'serial') checkOrder(last, tag, id);
      ids.push(id);
    }
  };
  const boot = async () => {
    const process = await world.boot(OPTIONS, { server: random() < 0.5 ? old : undefined });
    lastOf.set(process, {});
    processes.push(process);
    if (processes.length > 4) await processes.shift()!.runtime.close();
  };
  const successor = async (snapshot: Snapshot) => {
    const server = Object.assign(new SimServer(), { offsetMs: world.primary.offsetMs });
    await world.load(server, snapshot);
    world.primary = server;
  };
  const retireOld = () => {
    if (old) old.isRetired = true;
    old = undefined;
  };

  const clockFaults = [
    () => weather !== 'apps wrong' && (world.primary.offsetMs = -pick(STEPS_MS)),
    () => weather === 'all wrong, state kept' && (world.primary.offsetMs = pick([...STEPS_MS, 3e8])),
    () => weather !== 'redis behind' && (pick(processes).wallOffsetMs = pick(STEPS_MS) * pick([-1, 1])),
  ];
  const stateFaults = [
    () => (retireOld(), world.load(world.primary, new Map())),
    () => (retireOld(), successor(pick(snapshots))),
    // A first replica: the same process and state, with another replication ID.
    () => void (world.primary.replid = new SimServer().replid),
    // Failing over and back: the same process, with older state.
    async () => {
      retireOld();
      [world.primary.replid, world.primary.replid2] = [new SimServer().replid, new SimServer().replid];
      await world.load(world.primary, pick(snapshots));
    },
    async () => {
      const snapshot = await world.snapshot();
      // A replica that has no lane yet is as good as an unrelated server.
      const { runid, lane } = snapshot.get('idgen:clock') ?? {};
      if (old || runid !== world.primary.runid || !lane) return;
      // The replica lags by whatever happens in this time.
      await time.run(random() * 20);
      old = world.primary;
      await successor(snapshot);
      for (const process of processes) process.server = pick([old, undefined]);
    },
    () => (pick(processes).server = pick([old, undefined])),
  ];

  await time.finish(boot());
  for (let step = 0; step < steps; step++) {
    const dice = random();
    if (dice < 0.72) call(pick(processes), pick(TAGS), pick([1, 1, 3, 40])).catch(expected);
    else if (dice < 0.78) boot().catch(expected);
    else if (dice < 0.84) snapshots = [...snapshots.slice(-5), await world.snapshot()];
    else if (dice < 0.91) pick(clockFaults)();
    else if (weather !== 'all wrong, state kept') await pick(stateFaults)();
    await time.run(pick([0, 0, 0.3, 1, 3, 10, 60, 300]));
  }

  // With the clocks right again, every process must serve every tag.
  world.primary.offsetMs = 0;
  retireOld();
  for (const process of processes) process.wallOffsetMs = 0;
  await time.run(12_000);
  const survivors = [...processes];
  await time.finish(
    Promise.all(
      survivors.flatMap((process) =>
        TAGS.map((tag) =>
          call(process, tag, 2).catch((error) => error.code === 'CLOSED' || problems.push(`stuck: ${error}`)),
        ),
      ),
    ),
  );
  await world.close();
  for (const { process, tag, ids } of calls)
    for (const id of ids) checkOrder(lastOf.get(process)!, `${tag} by call`, id);
  return { problems: problems.map((problem) => `seed ${seed} (${weather}) ${problem}`), issued: issued.size };
}
