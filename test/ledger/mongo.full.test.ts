import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe } from '@jest/globals';
import { mongo } from 'mongoose';
import { mongoLedger } from 'nestjs-idgen/mongo';
import { startMongo, type DatabaseServer } from '../../scripts/servers/index.js';
import { ledgerContract } from './contract.js';

let server: DatabaseServer;
let client: mongo.MongoClient;
beforeAll(async () => {
  server = await startMongo({ replicaSet: true });
  client = await mongo.MongoClient.connect(server.url);
}, 180_000);
afterAll(async () => {
  await client.close();
  await server.stop();
});

describe('the contract of a ledger', () => {
  let ledger;
  ledgerContract(() => (ledger ??= mongoLedger(client.db(randomUUID()))));
});
