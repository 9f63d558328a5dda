// The release goes through deploys with any settings. Today's code must then run the last that it accepted.
import { IdGenModule, IdGenService } from '../../lib/index.js';
import { testLedger } from '../counters/support.js';
import { seeded } from '../model/timeline.js';
import { bootApp } from '../support/app.js';
import { loadReleased } from '../support/released.js';

const SEEDS = Array.from({ length: Number(process.env.MODEL_SEEDS ?? 100) }, (_, at) => at + 1);
const unlessRefused = (error: any) => (error.code === 'STATE_MISMATCH' ? undefined : Promise.reject(error));

const release = await loadReleased('bfb3c43');

it.concurrent.each(SEEDS)('serves each tag that the release has served, with seed %i', async (seed) => {
  const [random, ledger] = [seeded(seed), testLedger()];
  const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)];
  // An encoded counter that could print the text of its tag's earlier pattern is refused, as the changelog says.
  const declaration = (isEncoded = false) => {
    const prefix = pick(['', 'A', 'A1', 'B']);
    const pattern = prefix + pick(['{seq}', '{seq:13}', '{yy}{seq}', '-{yyyy}-{seq}']);
    return pick([
      isEncoded
        ? { strategy: 'counter', prefix, encoding: pick(['base32', 'base62']) }
        : { strategy: 'serial', pattern, timeZone: 'UTC' },
      { strategy: 'counter', prefix },
      { strategy: 'timestamp', utcOffset: pick(['+08:00', 'Z']) },
    ]);
  };
  /** Gives the tags that are served. */
  const run = async (options: object, build: any) => {
    const { ids, close } = await bootApp({ ledger, ...options }, {}, build);
    const served = [];
    for (const tag of ['t', 'other']) if (await ids.next(tag).catch(unlessRefused)) served.push(tag);
    await close();
    return served;
  };

  const history = [];
  let [ofDefault, served] = [declaration(), [] as string[]];
  for (let deploys = pick([1, 2, 4, 6]); deploys > 0 || history.length === 0; deploys--) {
    if (random() < 0.3) ofDefault = declaration();
    const options = {
      default: ofDefault,
      generators: random() < 0.7 ? { t: declaration(seed % 2 === 0) } : {},
    };
    const tags = await run(options, release).catch(unlessRefused);
    if (tags) served = (history.push(options), tags);
  }
  const today = await run(history.at(-1)!, { IdGenModule, IdGenService }).catch(String);
  expect({ history: JSON.stringify(history), today }).toMatchObject({
    today: expect.arrayContaining(served),
  });
});
