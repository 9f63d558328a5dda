// What a tag's counters have left in the stores: `counters`, `audit` and `forget`. No call for a number comes here.
import { IdGenError, quote } from '../errors.js';
import type { AuditReport, CounterEntry, CountersPage, Numbers } from '../generators/controls.js';
import { byteOrder, type CounterName, prefixOf, readCounterRow } from '../ledger/counter-row.js';
import type { LedgerRow } from '../ledger/ledger.js';
import type { Call, Page } from '../options/call.js';
import { invalid } from '../options/values.js';
import { otherSpellings } from '../pins/migrations/counters.js';
import type { ScopePins } from '../pins/scope-pins.js';
import { Audit } from './audit.js';
import type { Series } from './series.js';
import type { TagCounters } from './tag-counters.js';
import type { TagSeries } from './tag-series.js';

const spellingsOf = (scope: string): string[] => [scope.normalize(), ...otherSpellings(scope)];

export function listCounters(
  counters: TagCounters,
  page: Page,
  scope?: string,
  series?: Series,
): Promise<CountersPage> {
  const { ledger, tag } = counters;
  return counters.control(async (deadline) => {
    needDatabase(counters, 'counters');
    const rows =
      scope === undefined
        ? await ledger.list(prefixOf(ledger.namespace, tag), page, deadline)
        : (await rowsOf(counters, scope))
            .filter(({ name }) => byteOrder(name, page.after ?? '') > 0)
            .slice(0, page.limit);
    const entries = rows.map(async ({ name }): Promise<CounterEntry> => {
      const { scope, period } = readCounterRow(name);
      return { scope, period, next: String(await counters.create(scope, period, series).peek(deadline)) };
    });
    return {
      counters: await Promise.all(entries),
      ...(rows.length === page.limit && { after: rows.at(-1)?.name }),
    };
  });
}

/** Reading the numbers has no deadline. */
export async function auditScope(
  counters: TagCounters,
  series: Series,
  patterns: ScopePins,
  numbers: Numbers,
  call: Call,
  from: unknown,
): Promise<AuditReport> {
  const { ledger, tag, rule } = counters;
  const scope = (call.scope ?? '').normalize();
  const period = call.date === undefined ? undefined : (series.periods?.of(call, 0).period ?? '');
  /** By period, the highest number that the ledger has reached. */
  const readHighs = (): Promise<Map<string, bigint>> =>
    counters.control(async () => {
      needDatabase(counters, 'audit');
      const rows = (await rowsOf(counters, call.scope ?? '')).sort((a, b) => Number(a.high - b.high));
      const highs = new Map(rows.map(({ name, high }) => [readCounterRow(name).period, high]));
      return period === undefined ? highs : new Map([[period, highs.get(period) ?? 0n]]);
    });

  const before = await readHighs();
  const audit = new Audit(series, await patterns.all(), scope, before);
  const first = from === undefined ? undefined : audit.readFrom(from);
  await audit.addAll(numbers);
  const [after, firstRows] = await Promise.all([
    readHighs(),
    ledger.listAll(prefixOf(ledger.namespace, [tag, scope], 'first')),
  ]);
  if (after.size === 0)
    ledger.monitor.log.warn(
      `The scope ${quote(scope)} of ${quote(tag)} has issued no number, so all are foreign. counters lists its scopes.`,
    );
  // A gapless count keeps the start that it had, so no later edit of the series can hide its first numbers.
  const firsts = new Map(firstRows.map(({ name, high }) => [JSON.parse(name).at(-1), high]));
  const start = series.settings.gapless ? rule.start : series.rule.start;
  return audit.report(after, (period) => firsts.get(period) ?? start, first);
}

/** Redis comes first: only the ledger's rows show which periods it has, so a call that fails can be made again. */
export function forgetScope(counters: TagCounters, series: TagSeries, scope: string): Promise<void> {
  const { ledger, tag, marks } = counters;
  const [{ namespace }, spellings] = [ledger, spellingsOf(scope)];
  return counters.control(async (deadline) => {
    if (ledger.store === 'ledger' && !ledger.ledger.delete)
      throw invalid('ledger', 'has no method delete, which forget needs');
    const rows = ledger.store === 'ledger' ? await rowsOf(counters, scope) : [];
    const names: CounterName[] = [
      ...spellings.map((scope) => ({ tag, scope, period: '' })),
      ...rows.map(({ name }) => readCounterRow(name)),
    ];
    counters.evict(spellings);
    series.evict(spellings);
    await marks.erase(names);
    const prefixes = [
      ...spellings.map((scope) => prefixOf(namespace, tag, scope)),
      prefixOf(namespace, [tag, scope.normalize()]),
    ];
    for (const prefix of prefixes) await ledger.call(deadline, async () => ledger.ledger.delete?.(prefix));
  });
}

/** In byte order. */
async function rowsOf({ ledger, tag }: TagCounters, scope: string): Promise<LedgerRow[]> {
  const prefixes = spellingsOf(scope).map((scope) => prefixOf(ledger.namespace, tag, scope));
  return (await Promise.all(prefixes.sort(byteOrder).map((prefix) => ledger.listAll(prefix)))).flat();
}

function needDatabase({ ledger }: TagCounters, method: string): void {
  if (ledger.store === 'ledger') return;
  const message = `${method} needs a ledger that can list its rows, such as sqlLedger. ledger: 'redis' cannot.`;
  throw new IdGenError('INVALID_OPTIONS', message, { option: 'ledger' });
}
