import { Test } from '@nestjs/testing';
import { IdGenService } from 'nestjs-idgen';
import request from 'supertest';
import { useRedis } from '../../support/use-redis.js';
import { section } from '../guide.js';

const PAGE = 'docs/guides/public-ids.md';
const [OLD, NEW] = ['0123456789abcdef0123456789abcdef', 'fedcba9876543210fedcba9876543210'];
const [NUMBER, TEXT] = ['1588782941322871061', 'ord_1N706TQZ2B794Y65E5MWQ0DNG6'];

const redis = useRedis();
const storing = section(PAGE, 'Store the number, and show the text');
const apps: { close(): Promise<void> }[] = [];
afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));

async function deploy(ID_KEY: string, SECOND_ID_KEY = '') {
  const replace = { 'redis://127.0.0.1:6379': redis.server.url };
  const { values: imports } = await section(PAGE, 'Declare the tag').run({
    env: { ID_KEY, SECOND_ID_KEY },
    replace,
  });
  const globals = { ids: { encode: (number: string, tag: string) => ids.encode(number, tag) } };
  const controllers = [(await storing.run({ globals }, 1)).declared.OrdersController];
  const app = (await Test.createTestingModule({ imports, controllers }).compile()).createNestApplication({
    logger: false,
  });
  apps.push(app);
  await app.listen(0, '127.0.0.1');
  const ids: IdGenService = app.get(IdGenService);
  return { ids, http: request(await app.getUrl()) };
}

it('stores the number, and shows the text', async () => {
  const { ids, http } = await deploy(OLD);
  const { declared, values } = await storing.run({ globals: { ids } });
  expect([declared.id, declared.number]).toEqual([values[0], expect.stringMatching(/^\d{19}$/)]);
  expect(storing.code('ts')).toMatch(new RegExp(`${TEXT}.*${NUMBER}`, 's'));
  expect(ids.decode(TEXT, 'order')).toBe(NUMBER);
  await http.get(`/orders/${declared.id}`).expect(200, { id: declared.id });
  await http.get(`/orders/${TEXT.replace('1N7', '1N8')}`).expect(400);
});

it("changes the key, while each deploy reads its neighbours' text", async () => {
  const deploys = [await deploy(OLD), await deploy(OLD, NEW), await deploy(NEW, OLD), await deploy(NEW)];
  const texts = deploys.map(({ ids }) => ids.encode(NUMBER, 'order'));
  for (const [at, { http }] of deploys.entries()) {
    for (const text of texts.slice(Math.max(0, at - 1), at + 2))
      await http.get(`/orders/${text}`).expect(200, { id: texts[at] });
  }
  await deploys[3].http.get(`/orders/${TEXT}`).expect(400);
});

it('describes the format', async () => {
  const { values } = await section(PAGE, 'Read it in another language').run();
  expect(`ord_${values.at(-1)}`).toBe(TEXT);
});
