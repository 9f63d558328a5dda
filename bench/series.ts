// What a `series` costs: calls of many tenants that each give their own, against the same calls without.
import type { SeriesOptions } from 'nestjs-idgen';
import type { PoolClient } from 'pg';
import type { App } from './app.js';
import { type Feature, invoicing } from './features.js';
import type { Entrant } from './measure.js';
import { COMMITTING, type Entry } from './races.js';

const TENANTS = 2000;
const ZONES = ['Asia/Kolkata', 'Europe/Paris', 'America/New_York', 'Australia/Sydney'];
const SERIAL = {
  strategy: 'serial',
  pattern: 'INV/{FY:2}-{FYE:2}/{seq:5}',
  timeZone: 'UTC',
  fiscalYearStart: '04-01',
} as const;
const GAPLESS = { ...SERIAL, gapless: true };
export const WITHOUT = 'a call without';

/** A new object for each call, as an app reads it from its table. */
export const seriesOf = (tenant: number): SeriesOptions => ({
  pattern: `T${tenant}/{FY:2}-{FYE:2}/{seq:5}`,
  timeZone: ZONES[tenant % ZONES.length],
  fiscalYearStart: tenant % 2 ? '04-01' : '07-01',
});

/** Calls the tenants in turn. A tag whose name ends in `Plain` never gets a series. */
async function prepare(app: App, tag: string, isQuick: boolean): Promise<() => unknown> {
  const [{ ids }, hasSeries] = [app, !tag.endsWith('Plain')];
  let calls = 0;
  const next = (transaction?: PoolClient): Promise<string> => {
    const tenant = calls++ % TENANTS;
    const series = hasSeries ? seriesOf(tenant) : undefined;
    return ids.next(tag, { scope: `tenant-${tenant}`, series, transaction });
  };
  const call = ids.describe(tag).gapless
    ? await invoicing(app, async (client) => (await next(client)).slice(-5))
    : next;
  // A pattern is pinned at its first call, and a gapless tag learns at the second that the pin is committed.
  const caller = async (): Promise<void> => {
    while (calls < (isQuick ? 8 : 2 * TENANTS)) await call();
  };
  await Promise.all(Array.from({ length: 8 }, caller));
  return call;
}

function race(name: string, tag: string, callers: number[]): Entry {
  const without: Entrant = {
    name: WITHOUT,
    isYardstick: true,
    prepare: (app, _, isQuick) => prepare(app, `${tag}Plain`, isQuick),
  };
  return [{ name, prepare: (app, _, isQuick) => prepare(app, tag, isQuick) }, callers, [without], COMMITTING];
}

export const SERIES: Feature = {
  generators: {
    invoice: SERIAL,
    invoicePlain: { ...SERIAL, pattern: `A${SERIAL.pattern}` },
    gapless: { ...GAPLESS, pattern: `B${SERIAL.pattern}` },
    gaplessPlain: { ...GAPLESS, pattern: `C${SERIAL.pattern}` },
  },
  entries: [race('next', 'invoice', [1, 256]), race('gapless next', 'gapless', [8])],
};
