import { performance } from 'node:perf_hooks';
import { IdGenError } from '../errors.js';

/** When one piece of work with the stores must end. It may take many calls. */
export interface Deadline {
  /** On the monotonic clock. */
  readonly atMs: number;
  /** What holds the work up now. Callers get this at their deadline, in place of a bare timeout. */
  lastError?: IdGenError;
  /** Other work that this one waits for. What holds that up comes first. */
  waitsFor?: Pick<Deadline, 'lastError' | 'waitsFor'>;
}

export function timeLeftMs(deadline: Deadline): number {
  return deadline.atMs - performance.now();
}

export function causeOf(work: Deadline['waitsFor']): IdGenError | undefined {
  return work && (causeOf(work.waitsFor) ?? work.lastError);
}

/** While `work` lasts, callers whose deadline passes get the error of `cause`. */
export function waitFor<T>(deadline: Deadline, cause: Deadline['waitsFor'], work: Promise<T>): Promise<T> {
  deadline.waitsFor = cause;
  return work.finally(() => (deadline.waitsFor = undefined));
}

/** Made once: in a flood, an error with a stack for each scope costs more than serving it. */
const TIMEOUT = new IdGenError(
  'TIMEOUT',
  'No ID came within timeoutMs: the store is slow or waits for its clock, or more IDs are wanted than can be ' +
    'made in that time. Try again, or raise timeoutMs.',
);

/** What the callers get when their deadline passes. */
export function lateError(deadline: Deadline | undefined): IdGenError {
  return causeOf(deadline) ?? TIMEOUT;
}

export function closedError(): IdGenError {
  return new IdGenError('CLOSED', 'The app has shut down, and its ID generators with it.');
}

const BACKOFF_MS = [0, 50, 200, 800];

/** The pause after a failed try. The first try is number 0. */
export function backoffMs(tries: number, deadline: Deadline): number {
  return Math.min(BACKOFF_MS[tries] ?? 800, Math.max(timeLeftMs(deadline), 0));
}

/** How long and how often an app tries what may work later. A resent call can waste numbers, but never repeats one. */
export class RetryPolicy {
  closed = false;

  constructor(
    readonly timeoutMs: number,
    readonly retries: number,
  ) {}

  /** A request that is sent with less time left than this would waste its numbers. */
  get marginMs(): number {
    return Math.min(250, this.timeoutMs / 10);
  }

  deadline(inMs = this.timeoutMs): Deadline {
    return { atMs: performance.now() + inMs };
  }
}
