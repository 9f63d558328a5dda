import { freePort } from '../../scripts/servers/index.js';
import { expectIdleAppToEnd } from './idle-app.js';
import { redisServer } from './server.js';

it('keeps a process alive for its calls and no longer, even while a host is down', async () => {
  await expectIdleAppToEnd([(await redisServer()).url, `redis://127.0.0.1:${await freePort()}`]);
});
