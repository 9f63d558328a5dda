import { memoryStore } from '../../lib/memory/index.js';
import { startRedis } from '../../scripts/servers/index.js';
import { bootApp, type BootedApp } from '../support/app.js';

export const code = (code: string) => expect.objectContaining({ code });
export const times = <T>(count: number, make: (at: number) => T) =>
  Array.from({ length: count }, (_, at) => make(at));
export const rises = (ids: (string | bigint)[]) =>
  ids.every((id, at) => at === 0 || BigInt(id) > BigInt(ids[at - 1]));

export type Boot = (options?: object) => Promise<BootedApp>;

/** Runs one suite on each kind of store. Within a test, all apps share a store and a ledger. */
export function onEachStore(suite: (boot: Boot) => void, kinds = ['memory', 'redis']) {
  describe.each(kinds)('on %s', (kind) => {
    const apps: BootedApp[] = [];
    let [server, shared, tests]: [any, object, number] = [undefined, {}, 0];

    beforeAll(async () => void (server = kind === 'redis' && (await startRedis())));
    beforeEach(() => {
      const store = memoryStore();
      const { ledger } = store;
      shared = server
        ? { redis: server.url, namespace: `test${tests++}`, ledger }
        : kind === 'ledger'
          ? { ledger }
          : { store };
    });
    afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));
    afterAll(() => server && server.stop());

    suite(async (options) => {
      const app = await bootApp({ ...shared, ...options });
      apps.push(app);
      return app;
    });
  });
}
