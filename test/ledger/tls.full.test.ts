import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { sqlLedger } from 'nestjs-idgen/sql';
import { findProgram, run } from '../../scripts/servers/find.js';
import { startMariaDb, type DatabaseServer } from '../../scripts/servers/index.js';
import { TEN } from './contract.js';

describe('MySQL over TLS, with a trusted certificate', () => {
  const [right, wrong] = ['127.0.0.1', 'localhost'];
  const folder = mkdtempSync(join(tmpdir(), 'idgen-tls-'));
  let server: DatabaseServer;

  beforeAll(async () => {
    const request = 'req -x509 -newkey rsa:2048 -nodes -days 30 -keyout key.pem -out cert.pem -subj /CN=test';
    const args = [...request.split(' '), '-addext', `subjectAltName=IP:${right}`];
    await run(await findProgram('openssl'), args, { cwd: folder });
    server = await startMariaDb([`--ssl-cert=${folder}/cert.pem`, `--ssl-key=${folder}/key.pem`]);
  }, 180_000);

  afterAll(async () => {
    await server?.stop();
    rmSync(folder, { recursive: true, force: true });
  });

  function reserve(host: string, ssl: object | true) {
    const url = Object.assign(new URL(server.url), { hostname: host });
    const ca = readFileSync(join(folder, 'cert.pem'), 'utf8');
    url.searchParams.set('ssl', JSON.stringify(ssl === true || { ca, ...ssl }));
    const ledger = sqlLedger(url.href, { timeoutMs: 30_000 });
    return ledger.reserve(host, TEN).finally(ledger.close);
  }

  test('takes the host that it names', () => expect(reserve(right, {})).resolves.toBe(10n));

  test('refuses another host, unless the URL turns the check off', async () => {
    await expect(reserve(wrong, {})).rejects.toThrow(/does not match certificate/);
    await expect(reserve(wrong, { verifyIdentity: false })).resolves.toBe(10n);
  });

  test('ssl=true checks the certificate too', () =>
    expect(reserve(right, true)).rejects.toThrow(/self.signed/));
});
