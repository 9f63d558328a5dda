// A ledger is made anew, or a copy of it takes over.
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { times } from '../contract/stores.js';
import { atEnd, redisServer, refusal } from '../redis/server.js';
import { sleep, until } from '../support/wait.js';
import { ANOTHER_LEDGER, hang, logged, rowOf, site, testLedger } from './support.js';

const counter = { strategy: 'counter' };
const generators = { t: counter };

describe('a new ledger', () => {
  const at = (place: string, ledger = testLedger()) => ({ ledger: { ...ledger, place: async () => place } });

  it('replaces the old one only in the same place, says so, and goes on above the marks', async () => {
    const { deploy } = await site({ generators });
    const old = await deploy(at('server 1, shop'));
    await old.ids.nextMany('t', 7);
    await old.close();
    await expect(deploy(at('server 2, shop'))).rejects.toEqual(ANOTHER_LEDGER);
    const { ids, logs } = await deploy(at('server 1, shop'));
    expect([await ids.next('t'), logged(logs, 'made anew')]).toEqual(['8', 1]);
  });

  it('may be a copy of production, with its own name and settings', async () => {
    const [staging, production] = [await site({ generators }), await site({ generators })];
    await (await staging.deploy(at('staging'))).ids.nextMany('t', 3);
    await (await production.deploy(at('production', production.ledger))).ids.nextMany('t', 50);
    const { ids } = await staging.deploy(at('staging', testLedger(new Map(production.ledger.rows))));
    expect(await ids.next('t')).toBe('51');
  });

  it('that is a copy in another place takes over from the apps of the original, and repeats nothing', async () => {
    const { deploy, ledger } = await site({ generators });
    const old = await deploy(at('old server', ledger));
    await old.ids.next('t');
    const copy = testLedger(new Map(ledger.rows));
    ledger.delayMs = copy.delayMs = 5;
    const all: string[] = [];
    const callUntilRefused = async ({ ids }: any, limit: number) => {
      for (let call = 0; call < limit; call++) all.push(await ids.next('t'));
    };
    const ofOld = callUntilRefused(old, 2000).catch((error) => error);
    const boots = [0, 100].map((ms) => sleep(ms).then(() => deploy(at('new server', copy))));
    await Promise.all(boots.map(async (app) => callUntilRefused(await app, 20)));
    expect(await ofOld).toEqual(ANOTHER_LEDGER);
    expect(all.map(Number).sort((a, b) => a - b)).toEqual(times(all.length, (at) => at + 2));
    await expect(deploy(at('old server', ledger))).rejects.toEqual(ANOTHER_LEDGER);
  });

  /** An app whose Redis can be kept from it. */
  async function behindProxy({ deploy, redis }: Awaited<ReturnType<typeof site>>, options: object) {
    const proxy = await TcpProxy.start(redis.port);
    atEnd(() => proxy.stop());
    const app = await deploy({ ...options, redis: proxy.route(redis.url) });
    const cutOff = async () => {
      const letThrough = proxy.hold();
      proxy.cut();
      await until('the app has noticed', async () => !(await app.ids.health()).hosts[0].up);
      return letThrough;
    };
    return { ...app, proxy, cutOff };
  }

  it('that is a copy is noticed at once by an app that was cut off from Redis as it took over', async () => {
    const place = await site({ generators });
    const old = await behindProxy(place, at('old server', place.ledger));
    await old.ids.next('t');
    await place.deploy(at('new server', testLedger(new Map(place.ledger.rows))));
    const letThrough = await old.cutOff();
    // The app looks at the copy's name as soon as Redis is back. Its call must not get ahead of that.
    place.ledger.before = (name) => name.includes('"name"') && sleep(400);
    const call = old.ids.next('t').catch((error) => error);
    await sleep(20).then(letThrough);
    expect(await call).toEqual(ANOTHER_LEDGER);
  });

  it("that is a copy waits for the original's last mark, which a silent connection has swallowed", async () => {
    const place = await site({ generators });
    const old = await behindProxy(place, at('old server', place.ledger));
    await old.ids.next('t');
    const copy = testLedger(new Map(place.ledger.rows));
    const [reserving, reserved] = [hang(), hang()];
    place.ledger.before = (name) => name === rowOf('t') && (reserving.end(), reserved.over);
    const last = old.ids.next('t');
    await reserving.over;
    const booting = place.deploy(at('new server', copy));
    await sleep(600);
    old.proxy.silence();
    reserved.end();
    // On a busy machine the try is slow, and is then refused.
    const ofOld = await last.catch(() => 'refused');
    expect(await (await booting).ids.next('t')).not.toBe(ofOld);
  });

  it('that is a copy waits for the original, also if the flag of its move was ended while it paused', async () => {
    const { deploy, ledger, redis } = await site({ generators });
    const old = await deploy(at('old server', ledger));
    await old.ids.next('t');
    const copy = testLedger(new Map(ledger.rows));
    const [reserving, reserved] = [hang(), hang()];
    ledger.before = (name) => name === rowOf('t') && (reserving.end(), reserved.over);
    const proxy = await TcpProxy.start(redis.port);
    atEnd(() => proxy.stop());
    // As an app of the original does that boots during the pause.
    proxy.onRequest = (request) => {
      if (!/pin:ledger:t\r\n./.test(String(request))) return;
      void redis.admin.hset('idgen:clock', 'pin:moving:t', '').then(proxy.hold());
    };
    const last = old.ids.next('t').catch(() => 'refused');
    await reserving.over;
    const first = deploy({ ...at('new server', copy), redis: proxy.route(redis.url) }).then(({ ids }) =>
      ids.next('t'),
    );
    await Promise.race([first, sleep(800)]);
    reserved.end();
    expect(await first).not.toBe(await last);
  });

  it('that is a copy takes a tag over before its first number, also if Redis was away at its first call', async () => {
    const place = await site({ default: counter, timeoutMs: 9000 });
    const old = await place.deploy(at('old server', place.ledger));
    await old.ids.next('t');
    const copy = await behindProxy(place, at('new server', testLedger(new Map(place.ledger.rows))));
    const letThrough = await copy.cutOff();
    const call = copy.ids.nextNumber('t');
    let last = 0;
    const callUntilRefused = async () => {
      for (;;) last = await sleep(20).then(() => old.ids.nextNumber('t'));
    };
    const ofOld = callUntilRefused().catch((error) => error);
    // After a third of the timeout, the app stops waiting for Redis to bind the tag.
    await sleep(3300).then(letThrough);
    expect([await ofOld, await call]).toEqual([ANOTHER_LEDGER, last + 1]);
  });

  it('that is a copy, and is first to bind the tag in an empty Redis, does not serve beside the original', async () => {
    const { deploy, ledger, redis } = await site({ generators, timeoutMs: 9000 });
    const old = await deploy(at('old server', ledger));
    // No clock key is lost, so nothing but the binding tells the app.
    const fields = await redis.admin.hkeys('idgen:clock');
    await redis.admin.hdel('idgen:clock', ...fields.filter((field) => /^pin:(ledger|place)/.test(field)));
    const copy = await deploy(at('new server', testLedger(new Map(ledger.rows))));
    const first = old.ids.next('t');
    // The app takes the tag back, and all its calls wait until the copy's apps have noticed.
    const later = sleep(700).then(() => old.ids.next('t', { scope: 'b' }));
    expect(await Promise.race([later, sleep(1400).then(() => 'waits')])).toBe('waits');
    expect([await first, await later]).toEqual(['1', '1']);
    await expect(copy.ids.next('t')).rejects.toEqual(ANOTHER_LEDGER);
  });

  it('that is a copy is known as one where only one of two servers says so', async () => {
    const [{ deploy, ledger, redis }, second] = [await site({ generators }), await redisServer()];
    const both = { redis: [redis.url, second.url] };
    const old = await deploy({ ...both, ...at('old server', ledger) });
    const name = await redis.admin.hget('idgen:clock', 'pin:ledger:t');
    await second.admin.hset('idgen:clock', `pin:place:${name}`, 'new server');
    await deploy({ ...both, ...at('new server', testLedger(new Map(ledger.rows))) });
    await expect(old.ids.next('t')).rejects.toEqual(ANOTHER_LEDGER);
  });

  it('that is only another server of the same database refuses no app', async () => {
    const { deploy, ledger, redis } = await site({ generators });
    const apps = [await deploy(at('primary', ledger)), await deploy(at('promoted replica', ledger))];
    const name = await redis.admin.hget('idgen:clock', 'pin:ledger:t');
    expect([await apps[0].ids.next('t'), await apps[1].ids.next('t')]).toEqual(['1', '2']);
    // The first app has not taken the tag back, which would hold its calls up.
    expect(await redis.admin.hget('idgen:clock', 'pin:ledger:t')).toBe(name);
  });

  it('is taken for one by apps that name it at the same time', async () => {
    const { deploy, ledger } = await site({ generators });
    ledger.delayMs = 20;
    const apps = await Promise.all(times(5, () => deploy()));
    expect([...ledger.rows.keys()].filter((name) => name.includes('"name",')).length).toBeGreaterThan(1);
    const all = await Promise.all(apps.flatMap(({ ids }) => [ids.next('t'), ids.next('t')]));
    expect(all.map(Number).sort((a, b) => a - b)).toEqual(times(10, (at) => at + 1));
  });

  it('under a running gapless app takes its health down', async () => {
    const { deploy, ledger } = await site({ generators: { t: { ...counter, gapless: true } } });
    const { ids } = await deploy();
    expect((await ids.health()).ledger).toMatchObject({ up: true });
    ledger.rows.clear();
    expect((await ids.health()).ledger).toMatchObject({ up: false, cause: 'replaced' });
    await expect(ids.next('t', { transaction: {} })).rejects.toEqual(refusal('STATE_MISMATCH'));
  });
});
