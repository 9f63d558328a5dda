// Numbers as the reports show them.
const SHORT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const PLAIN = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });

export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length * share)] ?? NaN;
}

export const short = (value: number): string => SHORT.format(value);
export const plain = (value: number): string => PLAIN.format(value);
export const whole = (value: number): string => value.toLocaleString('en');
export const times = (ratio: number): string => `${plain(ratio)}x`;
export const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;

export function duration(ms: number): string {
  if (ms < 0.001) return `${plain(ms * 1e6)} ns`;
  return ms < 1 ? `${plain(ms * 1000)} µs` : `${plain(ms)} ms`;
}

/** Markdown, padded so that it also reads well in a terminal. The first row is the heading. */
export function table([heading = [], ...body]: string[][]): string {
  const widths = heading.map((title, i) => Math.max(title.length, ...body.map((row) => row[i]?.length ?? 0)));
  const line = (row: string[]): string => `| ${widths.map((n, i) => (row[i] ?? '').padEnd(n)).join(' | ')} |`;
  return [heading, widths.map((n) => '-'.repeat(n)), ...body].map(line).join('\n');
}
