// The tenants' settings, and a check of their invoices that uses nothing of the package.
import type { Invoice } from './books.js';

/** Around the end of March, on which a fiscal year ends in India. */
export const [FIRST_MS, LAST_MS] = [Date.UTC(2027, 2, 31), Date.UTC(2027, 3, 1, 18)];

/** `label` is what `date` must print on a day of that year and month, and so names the period. */
const STYLES = [
  {
    date: '{FY:2}-{FYE:2}',
    settings: { timeZone: 'Asia/Kolkata', fiscalYearStart: '04-01' },
    label: (year: number, month: number) => (month < 4 ? `${year - 1}-${year}` : `${year}-${year + 1}`),
  },
  {
    date: '{FYE}',
    settings: { timeZone: 'Pacific/Auckland', fiscalYearStart: '04-01' },
    label: (year: number, month: number) => `20${month < 4 ? year : year + 1}`,
  },
  {
    date: '{yy}.{M}',
    settings: { timeZone: 'America/Los_Angeles' },
    label: (year: number, month: number) => `${year}.${month}`,
  },
  { date: 'R', settings: { timeZone: 'Europe/Paris' }, label: () => 'R' },
].map((style) => {
  const { timeZone } = style.settings;
  return {
    ...style,
    calendar: new Intl.DateTimeFormat('en', { year: '2-digit', month: 'numeric', timeZone }),
  };
});

const styleOf = (tenant: number) => STYLES[tenant % STYLES.length];

/** A tenant's settings after so many edits. */
export function seriesOf(tenant: number, edits: number) {
  const { date, settings } = styleOf(tenant);
  return { ...settings, pattern: `T${tenant}E${edits}/${date}/{seq:${1 + (edits % 4)}}` };
}

export function readNumber(number: string) {
  const [, tenant, label, sequence] = /^T(\d+)E\d+\/(.+)\/(\d+)$/.exec(number) ?? [];
  return { series: `${tenant} ${label}`, sequence: Number(sequence) };
}

/** Names a number by its place in its series, whatever pattern it has. */
export const placeOf = (series: string, sequence: number) => `${series} #${sequence}`;

/** Each series must hold 1 to n. `lengths` gives each n, if not its highest number. */
export function check(invoices: Invoice[], lengths = new Map<string, number>()) {
  const [seen, repeated, misplaced] = [new Set<string>(), new Set<string>(), [] as string[]];
  for (const { tenant, time, number } of invoices) {
    if (number === null) continue;
    const { calendar, label } = styleOf(tenant);
    const [month, year] = calendar.format(time).split('/').map(Number);
    const { series, sequence } = readNumber(number);
    if (series !== `${tenant} ${label(year, month)}` || !(sequence > 0)) misplaced.push(number);
    const place = placeOf(series, sequence);
    (seen.has(place) ? repeated : seen).add(place);
    lengths.set(series, Math.max(lengths.get(series) ?? 0, sequence));
  }
  const missing = [...lengths].flatMap(([series, length]) =>
    Array.from({ length }, (_, at) => placeOf(series, at + 1)).filter((place) => !seen.has(place)),
  );
  return { missing: missing.sort(), repeated: [...repeated].sort(), misplaced, lengths };
}
