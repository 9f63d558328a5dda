import { keepAlive } from '../batching/clock.js';
import type { RedisSettings } from '../store/redis/target.js';
import { Checkup, type Finding } from './checkup.js';
import { type Command, REDIS_FLAGS } from './command.js';
import { optionsOf, settingsOf } from './options.js';

function toText({ status, host, check, message }: Finding): string {
  return `${status.padEnd(4)}  host ${host}  ${check.padEnd(11)}  ${message}`;
}

export const doctor: Command = {
  flags: REDIS_FLAGS,
  maxArguments: 0,

  async run(_, flags, output) {
    const settings = settingsOf(optionsOf(flags));
    // JSON cannot name any other store.
    const redis = settings.store as RedisSettings;
    const checkups = redis.entries.map((entry) => new Checkup(entry, redis, settings).run());
    const findings = (await keepAlive(Promise.all(checkups))).flat();
    await output.rows(findings, toText);
    return findings.every(({ status }) => status !== 'fail');
  },
};
