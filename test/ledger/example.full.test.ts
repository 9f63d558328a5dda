import { afterAll, beforeAll, describe } from '@jest/globals';
import { transformSync } from '@swc/core';
import mongoose from 'mongoose';
import * as errors from '../../lib/errors.js';
import type { Ledger } from '../../lib/ledger/ledger.js';
import { startMongo, type DatabaseServer } from '../../scripts/servers/index.js';
import { ledgerContract } from './contract.js';
import { documented } from './databases.js';

function loadExample() {
  const { code } = transformSync(documented('ts').at(-1)!, {
    jsc: { target: 'es2022', parser: { syntax: 'typescript' } },
    module: { type: 'commonjs' },
  });
  const exports: any = {};
  new Function('exports', 'require', code)(exports, (name: string) =>
    name === 'mongoose' ? mongoose : errors,
  );
  return exports;
}

describe("the manual's MongoDB ledger", () => {
  let server: DatabaseServer;
  let connection: mongoose.Connection;
  let ledger: Ledger;

  beforeAll(async () => {
    server = await startMongo();
    connection = await mongoose.createConnection(server.url).asPromise();
    ledger = loadExample().mongoLedger(connection.db!.collection('marks'));
  }, 180_000);

  afterAll(async () => {
    await connection?.close();
    await server?.stop();
  });

  ledgerContract(() => ledger);
});
