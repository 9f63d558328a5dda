import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { freePort } from '../../scripts/servers/index.js';
import { redisServer } from './server.js';

const PROGRAM = `
  import { NestFactory } from '@nestjs/core';
  import { IdGenModule, IdGenService } from 'nestjs-idgen';
  const options = { redis: process.argv.slice(1), generators: { event: { strategy: 'snowflake' } } };
  const app = await NestFactory.createApplicationContext(IdGenModule.forRoot(options), { logger: false });
  const ids = app.get(IdGenService);
  await ids.health();
  console.log((await ids.nextMany('order', 20000)).length, ids.nextSync('event').length);
`;

it('keeps a process alive for its calls and no longer, even while a host is down', async () => {
  const hosts = [(await redisServer()).url, `redis://127.0.0.1:${await freePort()}`];
  const args = ['--input-type=module', '--eval', PROGRAM, ...hosts];
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 40_000 });
  expect(stdout.replace(/\p{Cc}\[\d+m/gu, '')).toBe('20000 19\n');
});
