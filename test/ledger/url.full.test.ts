// The URLs that apps give their ORMs.
import { randomUUID } from 'node:crypto';
import { chmodSync, chownSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, jest, test } from '@jest/globals';
import { findProgram, run } from '../../scripts/servers/find.js';
import { startMariaDb, startPostgres } from '../../scripts/servers/index.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { loadReleased } from '../support/released.js';
import { TEN } from './contract.js';
import { DATABASES, PASSWORD, useDatabase } from './databases.js';
import { expectFailure } from './failure.js';
import { driver } from './libraries.js';

const folder = mkdtempSync(join(tmpdir(), 'idgen-tls-'));
const [cert, key] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
/** The certificate names 127.0.0.1. */
const OTHER_NAME = 'localhost';

beforeAll(async () => {
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 30 -keyout key.pem -out cert.pem -subj /CN=test';
  const args = [...request.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1'];
  await run(await findProgram('openssl'), args, { cwd: folder });
  chmodSync(folder, 0o755);
  // PostgreSQL, which then runs as nobody, takes only a key of its own user.
  if (process.getuid!() === 0) chownSync(key, 65534, 65534);
});
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const TRUSTING = [
  'sslmode=no-verify',
  'ssl=no-verify',
  'ssl={"rejectUnauthorized":false}',
  'ssl-mode=REQUIRED',
  'sslMode=PREFERRED',
  'sslaccept=accept_invalid_certs',
  'sslmode=require&sslaccept=accept_invalid_certs',
  'sslmode=require&uselibpqcompat=true',
];
const CHECKING = [
  'ssl=true',
  'ssl={}',
  'sslmode=require',
  'sslmode=verify-full',
  'sslmode=verify-ca',
  'sslaccept=strict',
  'sslmode=disable&sslaccept=strict',
  'ssl-mode=VERIFY_IDENTITY',
  'ssl_mode=%20verify_identity%20',
  'sslmode=verify-full&ssl={"rejectUnauthorized":false}',
  'ssl=Amazon%20RDS',
  'useSSL=true',
  'tls=true',
  'channel_binding=require',
  'sslrootcert=system',
  'sslmode=misspelt',
  'ssl-verify-server-cert=1',
];
const WITH_ISSUER = [
  `sslmode=verify-full&sslrootcert=${cert}`,
  `sslaccept=strict&sslcert=${cert}`,
  `ssl-mode=VERIFY_IDENTITY&ssl-ca=${cert}`,
  `sslrootcert=${cert}&sslcert=${cert}&sslkey=${key}`,
];

const withTls = {
  PostgreSQL: () => startPostgres({ moreArgs: ['-l', `--ssl-cert-file=${cert}`, `--ssl-key-file=${key}`] }),
  MariaDB: () => startMariaDb([`--ssl-ca=${cert}`, `--ssl-cert=${cert}`, `--ssl-key=${key}`]),
};

describe.each(DATABASES)('a URL for $name with TLS', (kind) => {
  const db = useDatabase({ ...kind, start: withTls[kind.name as keyof typeof withTls] });

  /** Reserves through a proxy, and tells what that saw. */
  async function traffic(query: string, hostname = '127.0.0.1') {
    const proxy = await TcpProxy.start(db.server.port);
    let seen = 'encrypted';
    // A name of its own, since a client of a server that had the proxy's port may call too.
    const name = randomUUID();
    proxy.onRequest = (request) => request.includes(Buffer.from(name).toString('hex')) && (seen = 'clear');
    const ledger = db.ledger(`${Object.assign(new URL(proxy.route(db.appUrl())), { hostname })}?${query}`);
    await ledger.reserve(name, TEN).finally(() => Promise.all([ledger.close(), proxy.stop()]));
    return seen;
  }
  const refusal = async (query: string, host?: string) =>
    (await expectFailure(() => traffic(query, host), 'INVALID_OPTIONS', PASSWORD)).message;

  test('is encrypted where it asks for that', async () => {
    for (const query of [...TRUSTING, ...WITH_ISSUER]) {
      expect([query, await traffic(query)]).toEqual([query, 'encrypted']);
    }
  });

  test('is clear only where it does not', async () => {
    for (const query of [
      '',
      'ssl=',
      'ssl=false',
      'ssl-mode=DISABLED',
      `sslmode=disable&sslrootcert=${cert}`,
    ]) {
      expect([query, await traffic(query)]).toEqual([query, 'clear']);
    }
  });

  test('refuses an unknown issuer', async () => {
    for (const query of CHECKING) expect(await refusal(query)).toMatch(/self.signed.*sslrootcert=/);
  });

  test('refuses a certificate for another host, unless it turns that check off', async () => {
    const ca = readFileSync(cert, 'utf8');
    const ssl = (more = {}) => `ssl=${encodeURIComponent(JSON.stringify({ ca, ...more }))}`;
    for (const query of [...WITH_ISSUER, ssl()]) {
      expect(await refusal(query, OTHER_NAME)).toContain('does not match certificate');
    }
    for (const query of [`ssl-mode=VERIFY_CA&ssl-ca=${cert}`, ssl({ verifyIdentity: false })]) {
      expect(await traffic(query, OTHER_NAME)).toBe('encrypted');
    }
  });

  test('names a missing file, and quotes no broken JSON', async () => {
    expect(await refusal('sslrootcert=absent.pem')).toContain('absent.pem');
    await expectFailure(() => traffic('ssl={"passphrase":hunter2}'), 'INVALID_OPTIONS', 'hunter2');
  });
});

describe.each(DATABASES)('a URL for $name without TLS', (kind) => {
  const db = useDatabase(kind);

  test('is refused if it asks for TLS', async () => {
    for (const query of [...TRUSTING, ...CHECKING, ...WITH_ISSUER]) {
      const { open } = db.ledger(`${db.appUrl()}?${query}`);
      expect((await expectFailure(open, 'INVALID_OPTIONS', PASSWORD)).message).toContain('asks for TLS');
    }
  });

  test("works with an ORM's or a driver's parameters, which change no number and log nothing", async () => {
    const log = jest.spyOn(console, 'error');
    const queries = [
      'supportBigNumbers=true&bigNumberStrings=true',
      'decimalNumbers=true&typeCast=false&nestTables=true&rowsAsArray=false&dateStrings=true',
      'multipleStatements=false&namedPlaceholders=true&flags=-MULTI_RESULTS&charset=utf8mb4&timezone=Z',
      'schema=public&connection_limit=5&pool_timeout=2&connect_timeout=5&socket_timeout=5&pgbouncer=true',
      'binary=true&query_timeout=1&application_name=shop',
    ];
    let high = 2n ** 60n;
    for (const query of queries) {
      const ledger = db.ledger(`${db.appUrl()}?${query}`);
      for (let call = 0; call < 2; call++)
        expect(await ledger.reserve('a', { floor: high, size: 1n })).toBe(++high);
      expect(await ledger.list('a', { limit: 9 })).toEqual([{ name: 'a', high }]);
    }
    expect(log).not.toHaveBeenCalled();
    log.mockRestore();
  });

  if (kind.name === 'MariaDB') {
    test("refuses Prisma's sslidentity, which the driver would ignore", async () => {
      const { open } = db.ledger(`${db.appUrl()}?sslidentity=${cert}`);
      expect((await expectFailure(open, 'INVALID_OPTIONS', PASSWORD)).message).toContain('ssl-key');
    });

    test.each(['socketPath=%s', 'socket=%s', 'socket=(%s)'])('reaches a Unix socket by %s', async (query) => {
      const [{ path }] = await db.run('SELECT @@socket AS path');
      const url = `mysql://root@localhost:1/idgen?${query.replace('%s', path)}`;
      expect(await db.ledger(url).reserve('a', TEN)).toBe(10n);
    });
    return;
  }

  test('may leave its host to the query, as libpq allows', async () => {
    const url = `postgresql://postgres@/postgres?host=127.0.0.1&port=${db.server.port}`;
    expect(await db.ledger(url).reserve('a', TEN)).toBe(10n);
  });

  describe('with ?schema=', () => {
    const url = () => `${db.server.url}?schema=Shop-1`;
    const schemas = async () =>
      (await db.run(`SELECT schemaname FROM pg_tables WHERE tablename = 'idgen_ledger'`)).map(
        ({ schemaname }) => schemaname,
      );
    const begin = () =>
      db.run(`${kind.dropAll}; DROP SCHEMA IF EXISTS "Shop-1" CASCADE; CREATE SCHEMA "Shop-1"`);

    /** In a transaction with this search path. */
    async function gapless(path: string) {
      const [ledger, { transact, end }] = [db.ledger(url()), await driver(db.server.url)];
      await ledger.open();
      return transact(async (client: any) => {
        await client.query(`SET LOCAL search_path = ${path}`);
        return ledger.reserveIn(client, [{ name: 'a', ...TEN }], 'a');
      }).finally(end);
    }

    test('makes the table there, keeps to it, and notices its drop', async () => {
      await begin();
      expect(await db.ledger(url()).reserve('a', TEN)).toBe(10n);
      expect(await schemas()).toEqual(['Shop-1']);
      await db.ledger(db.server.url).open();
      expect([await gapless('public'), await gapless('"Shop-1"')]).toEqual([[20n], [30n]]);
      await db.run('DROP TABLE "Shop-1".idgen_ledger');
      const { message } = await expectFailure(db.ledger(url()).open, 'STATE_MISMATCH', PASSWORD);
      expect(message).toContain('DROP FUNCTION "Shop-1"."idgen_ledger"()');
    });

    test('goes on in the table that the last release made for the same URL', async () => {
      await begin();
      const old = (await loadReleased('bfb3c43')).sqlLedger(url(), { timeoutMs: 30_000 });
      await old.reserve('a', TEN).finally(() => old.close());
      expect(await db.ledger(url()).reserve('a', TEN)).toBe(20n);
      expect(await gapless('"Shop-1"')).toEqual([30n]);
      expect(await schemas()).toEqual(['public']);
    });

    test('refuses one that does not exist', async () => {
      await db.run(kind.dropAll);
      const { open } = db.ledger(`${db.server.url}?schema=typo`);
      expect((await expectFailure(open, 'INVALID_OPTIONS', PASSWORD)).message).toContain('typo');
    });
  });
});
