// Measured values, and how the reports show them.
const SHORT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const PLAIN = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const PERCENT = new Intl.NumberFormat('en', { style: 'percent', maximumFractionDigits: 3 });

export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length * share)] ?? NaN;
}

export const short = (value: number): string => SHORT.format(value);
export const plain = (value: number): string => PLAIN.format(value);
export const whole = (value: number): string => value.toLocaleString('en');
export const times = (ratio: number): string => `${plain(ratio)}x`;
export const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;

export const perSecond = (rate: number): string => `${short(rate)}/s`;

export function duration(ms: number): string {
  if (ms < 0.001) return `${plain(ms * 1e6)} ns`;
  return ms < 1 ? `${plain(ms * 1000)} µs` : `${plain(ms)} ms`;
}

const UNITS = {
  rate: perSecond,
  ms: duration,
  count: plain,
  bytes: megabytes,
  share: (share: number): string => PERCENT.format(share),
};

/** One measured value, and its peer's from the same run. */
export interface Figure {
  /** What the goals and the manual's table look it up by. */
  id: string;
  what: string;
  unit: keyof typeof UNITS;
  value: number;
  peer?: { name: string; value: number };
}

export const show = (unit: Figure['unit'], value: number): string => UNITS[unit](value);

export const isHigherBetter = (unit: Figure['unit']): boolean => unit === 'rate' || unit === 'share';

/** How many times as fast as its peer. */
export function speedOf({ unit, value, peer }: Figure): number {
  if (!peer) return NaN;
  return isHigherBetter(unit) ? value / peer.value : peer.value / value;
}
