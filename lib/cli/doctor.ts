import { keepAlive, systemClock } from '../batching/clock.js';
import { RetryPolicy } from '../batching/deadline.js';
import { Inspector } from '../core/inspector.js';
import { allDeclared, guardedOf, type Settings } from '../core/settings.js';
import { LedgerClient } from '../ledger/client.js';
import type { Ledger } from '../ledger/ledger.js';
import { LastHostClaim, lastHostHolder } from '../store/last-host.js';
import { ledgerClock } from '../store/ledger/time.js';
import { RedisCounters } from '../store/redis/counters.js';
import type { ScriptHost } from '../store/redis/runner.js';
import type { RedisSettings } from '../store/redis/target.js';
import { chooseSetUp } from '../store/set-up.js';
import { Safeguards } from '../pins/safeguards.js';
import { checkTime, YEAR_MS } from '../strategies/time-limits.js';
import { Checkup } from './checkup.js';
import { type Command, REDIS_FLAGS } from './command.js';
import { type Finding, Findings } from './findings.js';
import { optionsOf, settingsOf } from './options.js';

/** A ledger with no table yet, in the place of the real one. */
function emptyLedger(real: Ledger): Ledger {
  return { reserve: async () => 0n, list: async () => [], place: real.place?.bind(real) };
}

function toText({ status, of, host, check, message }: Finding): string {
  const subject = of === 'redis' ? `host ${host}` : of;
  return `${status.padEnd(4)}  ${subject.padEnd(6)}  ${check.padEnd(11)}  ${message}`;
}

/** Resolves to a client for the ledger's rows, unless it has no table yet, which a read would create. */
async function checkLedger(
  ledger: Ledger,
  settings: Settings,
  findings: Findings,
): Promise<LedgerClient | undefined> {
  const retryPolicy = new RetryPolicy(settings.timeoutMs, 0);
  const client = new LedgerClient(ledger, settings.namespace, retryPolicy, findings.monitor);
  const state = await client.call(retryPolicy.deadline(), async () => ledger.check?.());
  const table = state?.exists
    ? 'Its table can be read and written'
    : 'No table yet: the first app to boot creates it';
  findings.pass('connection', table, { exists: state?.exists });
  const time = ledgerClock(client, systemClock);
  await time.sync();
  const skewMs = time.nowMs() - systemClock.wallMs();
  if (Math.abs(skewMs) > 1000) findings.warnings.warn(`Its clock is ${skewMs} ms from this machine's.`);
  findings.pass('clock', `${skewMs} ms from this machine's`, { skewMs });
  return state?.exists ? client : undefined;
}

/** The settings that Redis and the ledger remember. A ledger with no table yet remembers nothing. */
async function checkRemembered(
  settings: Settings,
  hosts: ScriptHost[],
  client: LedgerClient | undefined,
  { monitor }: Findings,
): Promise<void> {
  const { namespace, timeoutMs } = settings;
  const retryPolicy = new RetryPolicy(timeoutMs, 0);
  const { fields } = new RedisCounters(hosts, namespace, systemClock, monitor);
  const ledger =
    client ??
    (settings.ledger && new LedgerClient(emptyLedger(settings.ledger), namespace, retryPolicy, monitor));
  await new Safeguards(guardedOf(settings), {
    fields,
    clock: systemClock,
    ledger,
    retryPolicy,
    monitor,
  }).check();
}

function checkLifetime(settings: Settings, nowMs: number, findings: Findings): void {
  const inspector = new Inspector(settings);
  const schemes = allDeclared(settings).flatMap(([tag]) => inspector.formatOf(tag).format.scheme ?? []);
  if (schemes.length === 0) return findings.pass('lifetime', 'No generator depends on the time');
  for (const scheme of schemes) checkTime(scheme, nowMs, findings.monitor);
  const endMs = Math.min(...schemes.map((scheme) => scheme.endMs));
  const end = new Date(endMs).toISOString();
  const yearsLeft = Math.floor(((endMs - nowMs) / YEAR_MS) * 10) / 10;
  findings.pass('lifetime', `${yearsLeft} years left, until ${end}`, { yearsLeft, end });
}

async function examine(settings: Settings, redis: RedisSettings, checkups: Checkup[]): Promise<Finding[]> {
  const [ofLedger, ofApp] = [new Findings({ of: 'ledger' }), new Findings({ of: 'app' })];
  let client: LedgerClient | undefined;
  await Promise.all([
    ...checkups.map((checkup) => checkup.run()),
    ofLedger.attempt(
      async () => (client = settings.ledger && (await checkLedger(settings.ledger, settings, ofLedger))),
    ),
  ]);
  const all = [...checkups.map(({ findings }) => findings), ofLedger, ofApp];

  if (!all.some(({ failed }) => failed)) {
    const unfitness = checkups.find((checkup) => checkup.unfitness)?.unfitness;
    const setUp = chooseSetUp(redis, settings.ledger !== undefined, unfitness);
    const holder = lastHostHolder(setUp, redis, settings.layout);
    await ofApp.attempt(async () => {
      const claim = holder && new LastHostClaim(holder, client, settings);
      await claim?.checkLedger();
      const hosts = checkups.map((checkup) => checkup.dryHost());
      for (const host of hosts) await claim?.checkRedis(host);
      await checkRemembered(settings, hosts, client, ofApp);
      ofApp.pass('set-up', setUp.summary, { timed: setUp.timed, counters: setUp.counters });
      checkLifetime(settings, checkups[0]?.nowMs ?? systemClock.wallMs(), ofApp);
    });
  }
  return all.flatMap(({ list }) => list);
}

export const doctor: Command = {
  flags: REDIS_FLAGS,
  maxArguments: 0,

  async run(_, flags, output) {
    const settings = settingsOf(optionsOf(flags));
    // A file cannot name any other store.
    const redis = settings.store as RedisSettings;
    const checkups = redis.entries.map((entry) => new Checkup(entry, redis, settings));
    try {
      const findings = await keepAlive(examine(settings, redis, checkups));
      await output.rows(findings, toText);
      return findings.every(({ status }) => status !== 'fail');
    } finally {
      for (const { pool } of checkups) pool.close();
      await settings.ledger?.close?.();
    }
  },
};
