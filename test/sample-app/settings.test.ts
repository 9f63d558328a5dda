import { readSettings } from '../../sample-app/settings.js';

const DEFAULTS = { PORT: 3000, LISTEN_ADDRESS: '127.0.0.1', ID_STORE: 'redis' };

it('listens on loopback unless told otherwise, and takes an empty variable as not set', () => {
  expect(readSettings({ HOST: '0.0.0.0' })).toEqual(DEFAULTS);
  expect(
    readSettings({ PORT: '', LISTEN_ADDRESS: ' ', REDIS_URL: '', DATABASE_URL: '\t', ID_STORE: '' }),
  ).toEqual(DEFAULTS);
});

it('reads padded values', () => {
  expect(
    readSettings({ PORT: ' 8080 ', ID_STORE: 'Memory ', DATABASE_URL: ' postgres://db/shop\n' }),
  ).toEqual({
    ...DEFAULTS,
    PORT: 8080,
    ID_STORE: 'memory',
    DATABASE_URL: 'postgres://db/shop',
  });
});

it.each([
  ['PORT', '65536'],
  ['PORT', '80.5'],
  ['LISTEN_ADDRESS', 'everywhere'],
  ['REDIS_URL', 'http://:hunter2@cache'],
  ['DATABASE_URL', 'mysql://root:hunter2@db/shop'],
  ['ID_STORE', 'disk'],
  ['ORDER_ID_KEYS', 'hunter2'],
])('refuses %s=%s by its name alone', (name, value) => {
  expect(() => readSettings({ [name]: value })).toThrow(new RegExp(`^${name} must be`));
  expect(() => readSettings({ [name]: value })).not.toThrow(value);
});

it('reads a list of keys', () => {
  const keys = ['a'.repeat(32), 'b'.repeat(64)];
  expect(readSettings({ ORDER_ID_KEYS: `${keys.join(', ')},` }).ORDER_ID_KEYS).toEqual(keys);
});

it('refuses two stores', () => {
  expect(() => readSettings({ ID_STORE: 'memory', REDIS_URL: 'redis://cache' })).toThrow('Unset one');
});
