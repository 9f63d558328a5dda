import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

const PROGRAM = `
  import { NestFactory } from '@nestjs/core';
  import { IdGenModule, IdGenService } from 'nestjs-idgen';
  const options = { redis: JSON.parse(process.argv[1]), generators: { event: { strategy: 'snowflake' } } };
  const app = await NestFactory.createApplicationContext(IdGenModule.forRoot(options), { logger: false });
  const ids = app.get(IdGenService);
  await ids.health();
  process.stdout.write((await ids.nextMany('order', 20000)).length + ' ' + ids.nextSync('event').length);
`;

/** Runs an app that makes some IDs and is never closed. It must get them all, and then end by itself. */
export async function expectIdleAppToEnd(redis: unknown) {
  const args = ['--input-type=module', '--eval', PROGRAM, JSON.stringify(redis)];
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 40_000 });
  expect(stdout).toBe('20000 19');
}
