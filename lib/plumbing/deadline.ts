// Everything that ends work at a set time. One timer serves all of it, which costs less than one for each request.
import { performance } from 'node:perf_hooks';
// Imported, and not the globals, so that an app's fake timers leave them alone.
import { clearTimeout, setImmediate, setInterval, setTimeout } from 'node:timers';
import { IdGenError } from '../errors.js';

/** The least time between two looks at all alarms. */
const SPACING_MS = 4;

/** When one piece of work with the stores must end. It may take many requests. */
export interface Deadline {
  /** By `performance.now()`. */
  readonly atMs: number;
  /** What holds the work up now. Callers get this at their deadline, in place of a bare timeout. */
  lastError?: IdGenError;
}

export function timeLeftMs(deadline: Deadline): number {
  return deadline.atMs - performance.now();
}

/** Made once: in a flood, a new error for each scope costs more than serving it. Each caller gets a copy. */
export const TIMEOUT = new IdGenError(
  'TIMEOUT',
  'No ID came within timeoutMs: the store is slow or waits for its clock, or more IDs are wanted than can be ' +
    'made in that time. Try again, or raise timeoutMs.',
);

export interface Alarm {
  readonly atMs: number;
  readonly ring: () => void;
}

const alarms = new Set<Alarm>();
let timer: NodeJS.Timeout | undefined;
let timerAtMs = Infinity;

/** It does not keep the process alive. */
export function setAlarm(atMs: number, ring: () => void): Alarm {
  const alarm = { atMs, ring };
  alarms.add(alarm);
  if (atMs < timerAtMs) setTimer(atMs);
  return alarm;
}

/** Returns false if it has rung already. */
export function clearAlarm(alarm: Alarm): boolean {
  return alarms.delete(alarm);
}

function setTimer(atMs: number): void {
  clearTimeout(timer);
  timerAtMs = atMs;
  // After a blocked event loop, timers run before sockets are read. A reply that is waiting there still counts.
  const fire = (): unknown => setImmediate(ringDue, performance.now());
  timer = setTimeout(fire, Math.max(1, Math.ceil(atMs - performance.now()))).unref();
}

function ringDue(firedAtMs: number): void {
  let nextMs = (timerAtMs = Infinity);
  for (const alarm of alarms) {
    if (alarm.atMs > firedAtMs) nextMs = Math.min(nextMs, alarm.atMs);
    else if (clearAlarm(alarm)) alarm.ring();
  }
  if (nextMs < timerAtMs) setTimer(Math.max(nextMs, firedAtMs + SPACING_MS));
}

/** Settles as `work` does, or rejects with what `onLate` returns once `ms` have passed. */
export function withTimeout<T>(ms: number, work: Promise<T>, onLate: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    const alarm = setAlarm(performance.now() + ms, () => reject(onLate()));
    work.then(
      (result) => (clearAlarm(alarm), resolve(result)),
      (error: unknown) => (clearAlarm(alarm), reject(error)),
    );
  });
}

/** No socket or timer of this package keeps the process alive, so whoever waits for them holds one of these. */
export function idleTimer(): NodeJS.Timeout {
  return setInterval(() => undefined, 2 ** 31 - 1);
}

export function keepAlive<T>(work: Promise<T>): Promise<T> {
  const held = idleTimer();
  return work.finally(() => held.close());
}
