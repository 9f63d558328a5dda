import { Runtime } from '../core/runtime.js';
import type { Settings } from '../core/settings.js';
import { IdGenError } from '../errors.js';
import { lastHostOf } from '../id/layout.js';
import { readLayout } from '../options/layout.js';
import { invalid } from '../options/values.js';
import { keepAlive } from '../plumbing/deadline.js';
import { postgresFunctions } from '../timed/in-postgres.js';
import { type Command, REDIS_FLAGS } from './command.js';
import { optionsOf, settingsOf } from './options.js';
import { Warnings } from './warnings.js';

const UNCHECKED =
  'No Redis or ledger was named, so the layout was not checked against theirs, and nothing keeps a Redis from the ' +
  'last host number. Run this once with the --config of each namespace that uses the SQL.';

/** Boots as an app whose ledger is a host. That checks the layout, and keeps every Redis from the last host number. */
async function claimLastHost(settings: Settings): Promise<void> {
  const { redis, ledger, layout } = settings;
  const needed = `idgen_next() needs the last host number, ${lastHostOf(layout)}`;
  if (redis.entries.some(({ host }) => host === lastHostOf(layout)))
    throw invalid(
      'redis',
      `leaves no room: ${needed}, and a Redis has it. List fewer hosts, or change firstHost`,
    );
  const hasRedis = redis.entries.length > 0;
  const runtime = await Runtime.open(
    {
      ...settings,
      redis: { ...redis, fallback: hasRedis && ledger !== undefined },
      counts: false,
      default: undefined,
      generators: new Map(),
    },
    new Warnings(),
  );
  if (!hasRedis) return runtime.close();
  // A ledger has made its claim by now, unless Redis is down. With no ledger, the SQL makes its own.
  const claiming = runtime.stores.fields.require('lastHost', (holder) => holder || (ledger ? '' : 'sql'));
  const holders = await keepAlive(claiming).finally(() => runtime.close());
  if (holders.includes('redis'))
    throw new IdGenError('STATE_MISMATCH', `${needed}, and Redis remembers that it belongs to a Redis.`);
}

export const sql: Command = {
  flags: REDIS_FLAGS,
  maxArguments: 0,

  async run(_args, flags, output) {
    const options = optionsOf(flags);
    const text = postgresFunctions(readLayout(options.layout));
    if (options.redis === undefined && options.ledger === undefined) output.warning(UNCHECKED);
    else await claimLastHost(settingsOf(options));
    await output.rows([{ sql: text }], ({ sql }) => sql);
    return true;
  },
};
