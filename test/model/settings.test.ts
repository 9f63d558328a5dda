// One deploy after another, each with any settings, while the older apps go on. Only the text that they print is judged,
// and what `audit` makes of it.
import { createIdGen, type IdGen } from '../../lib/core/index.js';
import { memoryStore } from '../../lib/memory/index.js';
import { seeded } from './timeline.js';

const SEEDS = Array.from({ length: Number(process.env.MODEL_SEEDS ?? 60) }, (_, at) => at + 1);
const REFUSALS = ['STATE_MISMATCH', 'INVALID_SERIES', 'INVALID_OPTIONS'];
const unlessRefused = (error: any) => (REFUSALS.includes(error.code) ? undefined : Promise.reject(error));

// Few texts and dates, so that settings that can print the same soon do.
const QUIET = { log() {}, debug() {}, warn() {} };
const STARTS = ['A', 'A', 'A2', 'A27', 'B'];
const DATE_PARTS = ['', '', '{yy}', '{yy}', '{FY:2}', '{FYE:2}', '{yy}{Q}', '{yyMM}', '{yy}0'];
const DATES = [undefined, '2026-12-31T23:30Z', '2027-01-01', '2027-05-01'];

it.each(SEEDS)(
  'prints no text twice, and audits it all, whatever the settings become, with seed %i',
  async (seed) => {
    const random = seeded(seed);
    const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)];
    const seldom = <T>(...items: T[]) => (random() < 0.2 ? pick(items) : undefined);
    // Only a start, a step and a `segment` skip numbers.
    const isDense = seed % 2 === 0;
    const skip = (...numbers: number[]) => (isDense ? undefined : seldom(...numbers));
    const series = () => {
      const pattern = `${pick(STARTS)}${pick(DATE_PARTS)}${pick(['{seq}', '{seq}', '{seq:2}'])}`;
      return {
        pattern,
        timeZone: pick(['UTC', 'Asia/Tokyo']),
        reset: seldom('never', 'year'),
        fiscalYearStart: pattern.includes('FY') ? pick(['04-01', '07-01']) : undefined,
        start: skip(5, 20),
      };
    };
    const declaration = () => {
      const [step, gapless] = [skip(2, 3), random() < 0.3];
      if (random() < 0.7) return { strategy: 'serial', ...series(), step, gapless };
      const number = { prefix: pick(STARTS), start: skip(5, 20), step };
      return isDense || random() < 0.7
        ? { strategy: 'counter', ...number, gapless }
        : { strategy: 'segment', ...number };
    };

    const store = memoryStore({ now: Date.UTC(2027, 1, 1) });
    const apps: { ids: IdGen & { close(): Promise<void> }; own: any; ofDefault: any }[] = [];
    const [printedBy, repeats] = [new Map<string, string>(), [] as string[]];
    let ofDefault = declaration();
    for (let deploys = 0; deploys < 12 || printedBy.size < 100; deploys++) {
      expect(deploys).toBeLessThan(1000);
      if (random() < 0.2) ofDefault = declaration();
      const own = random() < 0.7 ? declaration() : undefined;
      const options: any = { store, default: ofDefault, generators: own && { t: own } };
      const ids = await createIdGen(options, QUIET).catch(unlessRefused);
      if (ids && apps.push({ ids, own, ofDefault }) > 3) await apps.shift()!.ids.close();

      for (const { ids, own, ofDefault } of [...apps, ...apps].filter(() => random() < 0.6)) {
        const tag = seldom('other') ?? 't';
        const settings = (tag === 't' && own) || ofDefault;
        const call: any = {
          ...(settings.strategy !== 'segment' && seldom({ scope: 'acme' })),
          ...(settings.strategy === 'serial' && {
            date: pick(DATES),
            series: settings === own ? seldom(series()) : undefined,
          }),
          ...(settings.gapless && { transaction: {} }),
        };
        const by = JSON.stringify({ ...settings, ...call });
        for (const id of (await ids.nextMany(tag, pick([1, 30, 300]), call).catch(unlessRefused)) ?? []) {
          const name = `${tag} ${call.scope} ${id}`;
          if (printedBy.has(name)) repeats.push(`${name} by ${printedBy.get(name)} and by ${by}`);
          printedBy.set(name, by);
        }
      }
    }
    expect(repeats.slice(0, 1)).toEqual([]);

    for (const { ids } of apps.filter(({ own, ofDefault }) => (own ?? ofDefault).strategy === 'serial')) {
      for (const scope of [undefined, 'acme']) {
        const prefix = `t ${scope} `;
        const numbers = [...printedBy.keys()].flatMap((name) => name.split(prefix)[1] ?? []);
        const { foreign, repeated, missing } = await ids.audit('t', numbers, scope ? { scope } : {});
        expect([...foreign, ...repeated, ...(isDense ? missing : [])].slice(0, 3)).toEqual([]);
      }
    }
    for (const { ids } of apps) await ids.close();
  },
);
