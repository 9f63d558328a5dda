// Calls a counter once in each of many new scopes, and prints what came of it. It is a program of its own, because
// code runs much slower inside Jest, and shares its heap with other tests there.
import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger } from 'nestjs-idgen/sql';

const { rounds, scopes, ledger, ...options } = JSON.parse(process.argv[2]);
const ids = await createIdGen({
  ...options,
  ledger: ledger === 'redis' ? ledger : sqlLedger(ledger),
  generators: { t: { strategy: 'counter' } },
});

const answers = new Set<string>();
const heapBytes: number[] = [];
for (let round = 0; round < rounds; round++) {
  const call = (_: unknown, at: number) =>
    ids.next('t', { scope: `${round}-${at}` }).then(
      (id) => answers.add(id),
      ({ code }) => answers.add(code),
    );
  await Promise.all(Array.from({ length: scopes }, call));
  globalThis.gc!();
  heapBytes.push(process.memoryUsage().heapUsed);
}
await ids.close();
console.log(JSON.stringify({ answers: [...answers], heapBytes }));
