// Reserves blocks from when its input closes, prints them, and leaves the ledger open.
import { text } from 'node:stream/consumers';
import { sqlLedger } from '../../lib/ledger/sql/index.js';

const [url, rounds, ...names] = process.argv.slice(2);
const ledger = sqlLedger(url, { timeoutMs: 20_000 });
await import(url.startsWith('postgres') ? 'pg' : 'mysql2');
console.log('ready');
await text(process.stdin);
for (let size = 1n; size <= BigInt(rounds); size++) {
  const highs = await Promise.all(names.map((name) => ledger.reserve(name, { floor: 0n, size })));
  names.forEach((name, i) => console.log(name, String(highs[i]), String(size)));
}
// Well before the ledger would close a resting connection by itself.
setTimeout(() => {
  throw new Error('The idle ledger keeps this process alive.');
}, 10_000).unref();
