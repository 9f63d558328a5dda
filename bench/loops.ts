// The timed loops. Each entrant imports a copy of its own, so that no entrant's types slow another's loop down.
import { setImmediate as nextTurn } from 'node:timers/promises';

export type Call = () => unknown;

export interface Slice {
  ids: number;
  elapsedMs: number;
  /** Of a sample of the calls. */
  latenciesMs: number[];
  /** Turns of the event loop that `nextSync` cut short, because it had run out. */
  refusals: number;
}

export interface Load {
  durationMs: number;
  callers: number;
  /** One call in so many is timed: reading the clock costs more than the fastest calls do. */
  stride: number;
}

const SYNC_CALLS_A_TURN = 1000;
const OUT_OF_IDS = ['NOT_READY', 'NO_TICKET'];

/** Exported, so that the compiler cannot drop the work that feeds it. */
export const sink = { checksum: 0, last: undefined as unknown };

/** Uses a result and counts its IDs. `charCodeAt` makes V8 join a lazily concatenated string. */
function read(value: unknown): number {
  if (typeof value === 'string') {
    sink.checksum ^= value.charCodeAt(value.length - 1);
  } else if (Array.isArray(value)) {
    for (let i = 0; i < value.length; i++) read(value[i]);
    return value.length;
  } else if (typeof value === 'object' && value !== null && 'item' in value) {
    read((value as { id?: string }).id);
  } else if (value === undefined) {
    throw new Error('A call gave no ID.');
  } else {
    sink.last = value;
  }
  return 1;
}

/** Each caller makes its next call as soon as its last one is answered. */
export async function runAsync(call: Call, { durationMs, callers, stride }: Load): Promise<Slice> {
  const slice: Slice = { ids: 0, elapsedMs: 0, latenciesMs: [], refusals: 0 };
  const startMs = performance.now();
  let [untimed, isOver] = [0, false];
  async function caller(): Promise<void> {
    while (!isOver) {
      const isTimed = untimed-- === 0;
      if (isTimed) untimed = stride - 1;
      const calledMs = isTimed ? performance.now() : 0;
      const ids = read(await call());
      slice.ids += ids;
      if (!isTimed) continue;
      const nowMs = performance.now();
      slice.latenciesMs.push(nowMs - calledMs);
      isOver = nowMs - startMs >= durationMs;
    }
  }
  await Promise.all(Array.from({ length: callers }, caller));
  return { ...slice, elapsedMs: performance.now() - startMs };
}

function syncTurn(call: Call, slice: Slice): void {
  for (let i = 1; i < SYNC_CALLS_A_TURN; i++) slice.ids += read(call());
  const calledMs = performance.now();
  slice.ids += read(call());
  slice.latenciesMs.push(performance.now() - calledMs);
}

/** Lets the event loop turn, as an app does: tickets and ranges arrive through it. That time counts too. */
export async function runSync(call: Call, { durationMs }: Load): Promise<Slice> {
  const slice: Slice = { ids: 0, elapsedMs: 0, latenciesMs: [], refusals: 0 };
  const startMs = performance.now();
  while (slice.elapsedMs < durationMs) {
    try {
      syncTurn(call, slice);
    } catch (error) {
      if (!OUT_OF_IDS.includes((error as { code: string }).code)) throw error;
      slice.refusals++;
    }
    await nextTurn();
    slice.elapsedMs = performance.now() - startMs;
  }
  return slice;
}
