// What is served from where: Redis, the ledger, or neither.
import { Redis } from 'ioredis';
import { until } from '../support/wait.js';
import { atEnd, boot, flakyLedger, redisServer, refusal } from './server.js';

const generators = {
  event: { strategy: 'snowflake' },
  stamp: { strategy: 'timestamp' },
  n: { strategy: 'counter' },
};
const hostsOfNext = ({ ids }: any) =>
  Promise.all(['order', 'event', 'stamp'].map(async (tag) => ids.parseId(await ids.next(tag), tag).host));
const linesAbout = ({ logs }: any, text: RegExp) =>
  logs.map(({ message }: any) => message).filter((line: string) => text.test(line));

/** A client of a real Redis whose scripts see an edited INFO, as another server would give it. */
async function imitate(pattern: string, replacement: string) {
  const client = new Redis((await redisServer()).url);
  atEnd(() => client.disconnect());
  const shim = `
    local real = redis
    local function edited(call) return function(name, ...)
      local reply = call(name, ...)
      return name == 'INFO' and (string.gsub(reply, '${pattern}', '${replacement}')) or reply
    end end
    local redis = { call = edited(real.call), pcall = edited(real.pcall) }
  `;
  const run = client.eval.bind(client) as any;
  return Object.assign(client, { eval: (source: string, ...rest: unknown[]) => run(shim + source, ...rest) });
}

async function refusing(rule: string) {
  const { admin, url } = await redisServer();
  await admin.acl('SETUSER', 'app', 'on', '>secret', '~*', '+@all', rule);
  return url.replace('//', '//app:secret@');
}

describe.each([
  ['refuses INFO', () => refusing('-info'), /cannot show a restart/],
  ['refuses TIME', () => refusing('-time'), /does not tell scripts the time/],
  ['has no replication section', () => imitate('^# Replication.*', ''), /no replication section/],
  ['has a master_replid of zeros', () => imitate('replid:%x+', `replid:${'0'.repeat(40)}`), /all zeros/],
  ['has no run_id', () => imitate('run_id:%x+', ''), /no run_id/],
])('a Redis that %s', (_, create, cause) => {
  it('stops the boot with no ledger, and leaves everything to one', async () => {
    const redis = await create();
    await expect(boot({ redis })).rejects.toEqual(
      refusal('PERMISSION_DENIED', new RegExp(`${cause.source}.*a ledger`)),
    );
    const app = await boot({ redis, ledger: flakyLedger(), generators });
    expect(await hostsOfNext(app)).toEqual([3, 3, 3]);
    expect(await app.ids.nextMany('n', 2)).toEqual(['1', '2']);
    expect(linesAbout(app, /Redis/)).toEqual([expect.stringMatching(cause)]);
    expect(await app.ids.health()).toMatchObject({ hosts: [], ledger: { up: true } });
  });
});

it('takes timed IDs from such a Redis with allowRepeatsAfterFailover, and counters from the ledger', async () => {
  const options = { ledger: flakyLedger(), generators, allowRepeatsAfterFailover: true };
  const app = await boot({ redis: await refusing('-info'), ...options });
  expect(await hostsOfNext(app)).toEqual([0, 0, 0]);
  expect(await app.ids.next('n')).toBe('1');
  expect(await (await boot({ redis: await refusing('-info'), ...options })).ids.next('n')).toBe('2');
});

it('serves every strategy from a ledger alone, in order across apps', async () => {
  const options = { ledger: flakyLedger(), generators };
  const apps = await Promise.all([boot(options), boot(options)]);
  expect(await hostsOfNext(apps[0])).toEqual([3, 3, 3]);
  const [ordered, counted] = [[] as string[], [] as number[]];
  for (let call = 0; call < 200; call++) {
    ordered.push(await apps[call % 2].ids.next());
    counted.push(await apps[call % 2].ids.nextNumber('n'));
  }
  expect(ordered).toEqual([...new Set(ordered)].sort());
  expect(counted).toEqual(counted.map((_, at) => at + 1));
});

it('needs neither for UUIDs', async () => {
  const { ids } = await boot({ generators: { user: { strategy: 'uuid' } } });
  expect(await ids.next('user')).toHaveLength(36);
  await expect(ids.next('order')).rejects.toEqual(refusal('INVALID_OPTIONS', /redis is missing/));
});

it.each([
  [{ redis: undefined }, /redis is missing or empty/],
  [{ redis: ' ' }, /redis is missing or empty/],
  [{ firstHost: 1 }, /firstHost numbers the Redis hosts/],
  [
    { redis: 'redis://127.0.0.1:1', firstHost: 3, fallback: 'ledger' },
    /last host number, 3, and a Redis has it/,
  ],
  [{ redis: 'redis://127.0.0.1:1', ledger: 'redis', fallback: 'ledger' }, /fallback needs a ledger/],
])('refuses %j', async (options, message) => {
  await expect(boot({ ledger: flakyLedger(), ...options })).rejects.toEqual(
    refusal('INVALID_OPTIONS', message),
  );
});

describe("with fallback: 'ledger'", () => {
  const options = () => ({ ledger: flakyLedger(), fallback: 'ledger', generators });

  it.each(['dead', 'silent', 'full'])('fails no call while Redis is %s, and returns to it', async (state) => {
    const server = await redisServer();
    const { ids } = await boot({ redis: server.url, retries: 0, ...options() });
    const [ordered, counted] = [[] as string[], [] as number[]];
    const hostOfNext = async () => {
      const [id, number] = await Promise.all([ids.next(), ids.nextNumber('n')]);
      ordered.push(id);
      counted.push(number);
      return ids.parseId(id).host;
    };
    const [fail, mend] = {
      dead: [server.kill, server.restart],
      silent: [server.pause, server.resume],
      full: ['1', '0'].map((bytes) => () => server.admin.config('SET', 'maxmemory', bytes)),
    }[state]!;
    await until('Redis serves', async () => (await hostOfNext()) === 0);
    await fail();
    expect([await hostOfNext(), await hostOfNext()]).toEqual([3, 3]);
    await mend();
    await until('Redis serves again', async () => (await hostOfNext()) === 0);
    expect(ordered).toEqual([...new Set(ordered)].sort());
    expect(counted).toEqual([...new Set(counted)].sort((a, b) => a - b));
    expect(ids.stats().errors).toEqual({});
  });

  it('has time left after three silent hosts', async () => {
    const servers = await Promise.all([redisServer(), redisServer(), redisServer()]);
    const { ids } = await boot({ redis: servers.map(({ url }) => url), timeoutMs: 3000, ...options() });
    for (const server of servers) server.pause();
    expect(ids.parseId(await ids.next()).host).toBe(3);
  });

  it('boots while Redis is down, and stops if that then refuses its layout', async () => {
    const server = await redisServer();
    await boot({ redis: server.url, layout: 'twitter' });
    await server.admin.save();
    await server.kill();
    const app = await boot({ redis: server.url, ...options() });
    expect(await hostsOfNext(app)).toEqual([3, 3, 3]);
    await server.restart();
    await until('it refuses', () =>
      app.ids.next().then(
        () => false,
        (error) => error.code === 'STATE_MISMATCH',
      ),
    );
  });
});

describe('the last host number', () => {
  const taken = (holder: string) => refusal('STATE_MISMATCH', new RegExp(`number 3 belongs to ${holder}`));

  it('is refused to a ledger that knows a Redis has it, and the other way round', async () => {
    const [{ url }, first, second] = [await redisServer(), flakyLedger(), flakyLedger()];
    await boot({ redis: url, firstHost: 3, ledger: first });
    await expect(boot({ ledger: first })).rejects.toEqual(taken('a Redis'));
    await boot({ ledger: second });
    await expect(boot({ redis: `${url}/1`, firstHost: 3, ledger: second })).rejects.toEqual(taken('itself'));
  });

  it('is refused to a second holder by a Redis that both apps list', async () => {
    const { url, admin } = await redisServer();
    const withFallback = (ledger: object) => boot({ redis: url, ledger, fallback: 'ledger' });
    const ledger = flakyLedger();
    await Promise.all([withFallback(ledger), withFallback(ledger)]);
    await expect(withFallback(flakyLedger())).rejects.toEqual(taken('another ledger'));
    await expect(boot({ redis: [`${url}/1`, url], firstHost: 3 })).rejects.toEqual(taken('a ledger'));
    await admin.hdel('idgen:clock', 'lastHost');
    await withFallback(flakyLedger());
  });

  it('is guarded by a Redis that serves nothing, too', async () => {
    const redis = await refusing('-info');
    await boot({ redis, ledger: flakyLedger() });
    await expect(boot({ redis, ledger: flakyLedger() })).rejects.toEqual(taken('another ledger'));
  });

  it("keeps the ledger's layout", async () => {
    const ledger = flakyLedger();
    await boot({ ledger });
    await expect(boot({ ledger, layout: 'twitter' })).rejects.toEqual(
      refusal('STATE_MISMATCH', /another layout/),
    );
  });
});
