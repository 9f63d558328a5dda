import { inspect } from 'node:util';
import { memoryStore } from '../../lib/memory/index.js';
import { checkOptions } from '../../lib/core/settings.js';

const redis = 'redis://127.0.0.1:1';

function refusalOf(options: unknown) {
  try {
    checkOptions(options);
  } catch (error) {
    expect(error).toMatchObject({ code: 'INVALID_OPTIONS' });
    return error as Error;
  }
  throw new Error('The options were accepted.');
}

it('reads settings as people write them', () => {
  const clean = {
    redis: [redis, { host: 'cache', port: 6380, db: 2 }],
    namespace: 'shop',
    pool: { size: 2 },
    retries: 0,
    allowRepeatsAfterFailover: false,
    layout: { epoch: Date.UTC(2020, 0), shardBits: 10 },
    ledger: 'redis',
    generators: {
      a: { strategy: 'counter', start: 2n ** 60n, step: 2 },
      b: { strategy: 'timestamp', digits: 17, utcOffset: '+08:00' },
      c: { strategy: 'uuid', version: 4 },
    },
  };
  const typed = {
    redis: [` ${redis}\r\n`, { host: ' cache ', port: '6380', db: ' 2', password: '', username: null }],
    namespace: ' shop ',
    pool: { size: '2' },
    retries: '0',
    timeoutMs: '',
    balance: ' ',
    allowRepeatsAfterFailover: 'False ',
    layout: { epoch: ' 2020-01-01', shardBits: '10', timeBits: '' },
    ledger: ' redis',
    default: null,
    generators: {
      ' a': { strategy: ' counter', start: '1152921504606846976', step: '2', prefix: '' },
      b: { strategy: 'timestamp', digits: '17', utcOffset: 'UTC+8' },
      c: { strategy: 'uuid', version: '4' },
    },
  };
  expect(checkOptions(typed)).toEqual(checkOptions(clean));
});

it('keeps the spaces of a password', () => {
  expect(checkOptions({ redis: { host: 'h', password: ' p ' } }).redis).toMatchObject({
    entries: [{ target: { options: { password: ' p ' } } }],
  });
});

it("gives every Cluster node the credentials and TLS of a node's URL", () => {
  expect(checkOptions({ redis: { cluster: ['rediss://app:p%40ss@h:1', 'h:2'] } }).redis).toMatchObject({
    entries: [{ target: { options: { redisOptions: { username: 'app', password: 'p@ss', tls: {} } } } }],
  });
});

it.each([
  [4, 8, 10],
  [10, 3, 9],
])(
  'takes %i partition bits from the shard, and then from the sequence',
  (partitionBits, shardBits, sequenceBits) => {
    expect(checkOptions({ redis, layout: { partitionBits } }).layout).toMatchObject({
      shardBits,
      sequenceBits,
    });
  },
);

it.each([
  [undefined, /redis is missing/],
  [{ redis: ' ' }, /redis is missing or empty.*memoryStore/],
  [{ redis: [] }, /empty list/],
  [{ redis: [redis, ''] }, /redis\.1 is empty/],
  [{ redis: 'localhost:6379' }, /not a Redis URL/],
  [{ redis: 'redis://a,redis://b' }, /Write one URL/],
  [{ redis: {} }, /names no server/],
  [{ redis: { host: '', port: 6379 } }, /names no server/],
  [{ redis: { host: 'h', port: '63x' } }, /redis\.port must be a whole number/],
  [{ redis: { sentinels: [{ host: 'h' }] } }, /redis\.name is missing/],
  [{ redis: { cluster: [] } }, /list of nodes/],
  [{ redis: Array(5).fill(redis) }, /5 hosts.*room for 4/],
  [{ redis, store: memoryStore() }, /both given/],
  [{ store: 'memory' }, /store must be memoryStore/],
  [{ redis, timeout: 5 }, /no option "timeout".*timeoutMs/],
  [{ redis, timeoutMs: '5s' }, /timeoutMs must be a whole number .* not "5s"/],
  [{ redis, timeoutMs: '5,000' }, /timeoutMs must be/],
  [{ redis, pool: { max: 3 } }, /pool has no option "max"/],
  [{ redis, namespace: 'a b' }, /namespace must be/],
  [{ redis, allowRepeatsAfterFailover: 'maybe' }, /true or false/],
  [{ redis, layout: 'discord' }, /layout must be "default" or/],
  [{ redis, layout: { timeBits: 42 } }, /64 bits/],
  [{ redis, layout: { shardBits: 2 } }, /shardBits must be at least 3/],
  [{ redis, layout: { epoch: 1420070400 } }, /looks like seconds/],
  [{ redis, layout: { epoch: '01/02/2020' } }, /layout\.epoch must be/],
  [{ redis, layout: { epoch: '2020-01-01T00:00:00' } }, /layout\.epoch must be/],
  [{ redis, layout: 'safe-integer', default: { strategy: 'snowflake' } }, /needs 8 shard bits/],
  [{ redis, layout: 'safe-integer', default: { strategy: 'timestamp' } }, /above 2\^53/],
  [{ redis, generators: new Map() }, /generators must be an object/],
  [{ redis, generators: { ['x'.repeat(129)]: {} } }, /1 to 128 characters/],
  [{ redis, default: { strategy: 'counter' } }, /sqlLedger.*ledger: 'redis'/],
])('refuses options %#, saying %s', (options, message) => {
  expect(refusalOf(options).message).toMatch(message);
});

it.each([
  ['snowflake', /must be an object/],
  [{ strategy: 'snowflak' }, /generators\.a\.strategy must be "ordered" or .* not "snowflak"/],
  [{ strategy: 'ordered', step: 2 }, /no option "step"/],
  [{ encoding: 'hex' }, /encoding must be/],
  [{ prefix: 'a b' }, /prefix must be/],
  [{ strategy: 'timestamp', utcOffset: 'Europe/Paris' }, /summer time/],
  [{ strategy: 'timestamp', digits: 18 }, /17 or 19/],
  [{ strategy: 'counter', start: 0 }, /start must be/],
  [{ strategy: 'counter', start: 2 ** 60 }, /as text above 2\^53/],
  [{ strategy: 'counter', step: -1 }, /step must be/],
  [{ strategy: 'serial' }, /pattern is missing/],
  [{ strategy: 'serial', pattern: '{yyyy}-{seq}' }, /timeZone is missing/],
  [{ strategy: 'serial', pattern: '{yyyy}-{seq}', timeZone: 'Mars/Base' }, /not a known zone/],
  [{ strategy: 'serial', pattern: 'INV' }, /\{seq\} exactly once/],
  [{ strategy: 'serial', pattern: 'INV-{seq' }, /brace/],
  [{ strategy: 'serial', pattern: '{YYYY}-{seq}' }, /unknown part/],
  [{ strategy: 'serial', pattern: '{MMdd}-{seq}' }, /dd without yyyy/],
  [{ strategy: 'serial', pattern: '{yyyymmdd}-{seq}' }, /mm without MM/],
  [{ strategy: 'serial', pattern: '{scope}{seq:4}' }, /separator/],
])('refuses the generator %j', (generator, message) => {
  expect(refusalOf({ redis, ledger: 'redis', generators: { a: generator } }).message).toMatch(message);
});

it.each([
  { redis: 'redis://app:hunter2#x@h' },
  { redis: 'redis://app:1/hunter2@h' },
  { redis: 'redis://app:1?hunter2@h' },
  { redis: 'redis://app:hunter2%@h' },
  { redis: 'hunter2@h' },
  { redis: { host: 'redis://:hunter2@h' } },
  { redis: { url: 'redis://:hunter2@h' } },
  { redis: { cluster: ['http://:hunter2@h'] } },
  { redis, ledger: 'postgres://app:hunter2@h/db' },
  { store: 'redis://:hunter2@h' },
  'redis://:hunter2@h',
])('keeps the password out of refusal %#', (options) => {
  expect(inspect(refusalOf(options), { depth: 9 })).not.toContain('hunter2');
});
