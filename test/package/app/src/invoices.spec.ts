import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import type { INestApplication } from '@nestjs/common';
import { Test, type TestingModuleBuilder } from '@nestjs/testing';
import { ID_GEN_STORE, IdGenService } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';
import request from 'supertest';
import './app.module.js';
import { InvoicesController, InvoicesModule } from './invoices.module.js';

// Stands where Redis and the database would, and counts the connections.
let connections = 0;
const servers = createServer((socket) => (connections++, socket.destroy()));
const errors: unknown[] = [];
let app: INestApplication;

beforeAll(async () => {
  await once(servers.listen(0, '127.0.0.1'), 'listening');
  const address = `127.0.0.1:${(servers.address() as AddressInfo).port}`;
  process.env.INVOICES_REDIS_URL = `redis://${address}`;
  process.env.INVOICES_DATABASE_URL = `postgres://app@${address}/shop`;
});
afterEach(() => app?.close());
afterAll(() => void servers.close());

async function start(builder: TestingModuleBuilder) {
  const logger = { log() {}, warn() {}, error: (error: unknown) => errors.push(error) };
  app = (await builder.compile()).createNestApplication({ logger });
  await app.listen(0, '127.0.0.1');
  return request(app.getHttpServer());
}

it("keeps the app's generators with ID_GEN_STORE overridden, and connects to nothing", async () => {
  const http = await start(
    Test.createTestingModule({ imports: [InvoicesModule] })
      .overrideProvider(ID_GEN_STORE)
      .useValue(memoryStore()),
  );
  await http.post('/invoices').expect(201, 'INV-0001');
  await http.get('/invoices/INV-0001').expect(200, 'INV-0001');
  await http.get('/invoices/twelve').expect(400);
  expect(connections).toBe(0);
});

const withMock = (useValue: object) =>
  start(
    Test.createTestingModule({
      controllers: [InvoicesController],
      providers: [{ provide: IdGenService, useValue }],
    }),
  );

it('says what a mocked IdGenService lacks for the pipe', async () => {
  const http = await withMock({ next: async () => 'INV-0007' });
  await http.post('/invoices').expect(201, 'INV-0007');
  await http.get('/invoices/INV-0007').expect(500);
  expect(errors.join()).toMatch(/mock whose normalizeId\(\) is missing/);
});

it('lets a mocked IdGenService serve the pipe', async () => {
  const http = await withMock({ normalizeId: (id: string) => id });
  await http.get('/invoices/any').expect(200, 'any');
});
