import { freePort, startPostgres } from '../../scripts/servers/index.js';
import { useRedis } from '../support/use-redis.js';
import { config, idgen, jsonRows } from './idgen.js';

const generators = {
  event: { strategy: 'snowflake', prefix: 'ev_' },
  ticket: { strategy: 'counter', start: '9007199254740993', step: 2 },
  stock: { strategy: 'segment' },
  invoice: { strategy: 'serial', pattern: 'INV-{scope}-{seq:3}' },
};
const redis = useRedis();
const next = (...args: string[]) => idgen(['next', ...args], { env: { REDIS_URL: redis.server.url } });

it('takes a flag over the file, and the file over REDIS_URL', async () => {
  const file = config({ redis: `${redis.server.url}/1`, namespace: 'file' });
  await next(...file);
  await next(...file, '--redis', `${redis.server.url}/2`, '--namespace', 'flag');
  const keys = await redis.client
    .pipeline()
    .select(1)
    .keys('*')
    .select(2)
    .keys('*')
    .select(0)
    .keys('*')
    .exec();
  expect(keys!.map(([, reply]) => reply)).toEqual(['OK', ['file:clock'], 'OK', ['flag:clock'], 'OK', []]);
});

it('takes no ticket for a snowflake tag, and nothing for the other tags', async () => {
  const { stdout } = await next('event', '--json', ...config({ generators }));
  expect(jsonRows(stdout)).toEqual([{ id: expect.stringMatching(/^ev_\d{19}$/) }]);
  expect(await redis.client.keys('*')).toEqual(['idgen:clock']);
  expect((await redis.client.hkeys('idgen:clock')).filter((field) => field.endsWith(':tick'))).toEqual([
    'ordered:tick',
  ]);
});

it('passes on --partition, --scope and --at-least', async () => {
  const { lines } = await next(
    '--partition',
    '5',
    ...config({ namespace: 'p', layout: { partitionBits: 4 } }),
  );
  expect(BigInt(lines[0]) % 16n).toBe(5n);
  const file = config({ generators, ledger: 'redis' });
  expect((await next('invoice', '--scope', 'acme', '--at-least', '42', ...file)).lines).toEqual([
    'INV-acme-042',
  ]);
});

it('counts only with a ledger, and goes on from it when Redis is flushed', async () => {
  const refused = await next('ticket', ...config({ generators }));
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('--ledger is missing') });

  const postgres = await startPostgres();
  try {
    const first = await next('ticket', '-n', '2', '--ledger', postgres.url, ...config({ generators }));
    expect(first.lines).toEqual(['9007199254740993', '9007199254740995']);
    await redis.client.flushall();
    const later = await next(
      'ticket',
      ...config({ generators, ledger: { url: postgres.url, table: 'idgen_ledger' } }),
    );
    expect(BigInt(later.lines[0])).toBeGreaterThan(9007199254740995n);
  } finally {
    await postgres.stop();
  }
});

it('passes over a dead host with a warning, and exits with 1 when there is no other', async () => {
  const dead = ['--redis', `redis://:hunter2@127.0.0.1:${await freePort()}`];
  const passed = await next(...dead, '--redis', redis.server.url);
  expect(passed).toMatchObject({ code: 0, stderr: expect.stringMatching(/^idgen: warning: Redis host 0/) });
  expect((await idgen(['parse'], { input: passed.stdout })).stdout).toContain(' host=1 ');

  const failed = await next(...dead, '--timeout-ms', '300');
  expect(failed).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/^idgen: STORE_UNAVAILABLE: .*\n$/),
  });
  expect(passed.stderr + failed.stderr).not.toContain('hunter2');
});

it("has Redis remember the default's offset as the default's, as an app does", async () => {
  const at = (utcOffset: string) => config({ default: { strategy: 'timestamp', utcOffset } });
  expect((await next(...at('+08:00'))).code).toBe(0);
  expect((await next('payment', ...at('+00:00'))).stderr).toContain('STATE_MISMATCH: The option default');
});
