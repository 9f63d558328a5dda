// The product's deadlines go by `performance.now()`. A test takes that clock over, so that a busy machine ends no call.
import { performance } from 'node:perf_hooks';
import { clearInterval, setInterval } from 'node:timers';

const BEAT_MS = 10;

const realNow = () => Object.getPrototypeOf(performance).now.call(performance);

let [readAtMs, timeMs] = [realNow(), realNow()];
/** The most that the clock moves between two readings. */
let maxStepMs = Infinity;
let heartbeat: NodeJS.Timeout | undefined;

function now(): number {
  const [beforeMs, realMs] = [readAtMs, realNow()];
  readAtMs = realMs;
  return (timeMs += Math.min(realMs - beforeMs, maxStepMs));
}

function limitSteps(ms: number): void {
  now();
  maxStepMs = ms;
  performance.now = now;
  heartbeat ??= setInterval(now, BEAT_MS).unref();
}

/** For the rest of the test, time in which this process waits for the CPU or is blocked hardly counts. */
export const ignoreStalls = () => limitSteps(2 * BEAT_MS);

/** Undoes that. */
export const countStalls = () => limitSteps(Infinity);

/** Until `resume`, time goes by only through `pass`. Timers still run in real time. */
export function stopTime() {
  limitSteps(0);
  return { pass: (ms: number) => void (timeMs += ms), resume: ignoreStalls };
}

afterEach(() => void (now(), (maxStepMs = Infinity)));
afterAll(() => {
  clearInterval(heartbeat);
  Reflect.deleteProperty(performance, 'now');
});
