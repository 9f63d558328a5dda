// A command that the network delivers twice, with and without a loss of state in between.
import { memoryStore } from '../../lib/memory/index.js';
import { startRedis } from '../../scripts/servers/index.js';
import { bootApp } from '../support/app.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { admin } from '../support/topologies/nodes.js';

it.each(['after a flush', 'later'])(
  'hands out no block twice when its install arrives again %s',
  async (when) => {
    const redis = await startRedis();
    const proxy = await TcpProxy.start(redis.port);
    const options = { ledger: memoryStore().ledger, default: { strategy: 'counter' } } as const;
    const first = await bootApp({ ...options, redis: proxy.route(redis.url) });
    const second = await bootApp({ ...options, redis: redis.url });
    try {
      const resend = await proxy.record(() => first.ids.next('ticket'));
      const issued = await first.ids.nextMany('ticket', 10, { as: 'number' });

      if (when === 'after a flush') await admin(redis, 'FLUSHALL');
      await resend();
      expect(await admin(redis, 'KEYS', 'idgen:counter:*')).toHaveLength(1);

      expect(await second.ids.nextNumber('ticket')).toBeGreaterThan(issued.at(-1)!);
    } finally {
      await Promise.all([first.close(), second.close()]);
      await Promise.all([proxy.stop(), redis.stop()]);
    }
  },
);
