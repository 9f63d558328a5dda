// A row of the matrix, and what came of it.
import type { Verdict } from '../support/history.js';

export const GROUPS = {
  faults: 'Faults of Redis, the clocks and the apps',
  setups: 'Hosted Redis, and the ledger as a host',
  failovers: 'Failovers of the database, and PgBouncer',
  changes: 'Changes by an operator',
  gapless: 'Gapless numbers',
  billing: 'Billing for many tenants',
};

export interface Row {
  group: keyof typeof GROUPS;
  name: string;
  run(seed: number, log: (line: string) => void): Promise<Outcome>;
}

export interface Outcome {
  /** One for each history that the row recorded. */
  verdicts: Verdict[];
  /** What each control did that the product must not: repeats, or gaps where those are the test. */
  controls: Record<string, number>;
  episodes: { names: string[]; recoveryMs: number }[];
  /** What went wrong beyond the verdicts: service did not come back, say. */
  failures: string[];
  /** Repeats that the stated odds allow. They are in no verdict. */
  repeatsByChance?: number;
}

export type RowResult = Row & Outcome & { seconds: number };

export const problemsOf = ({ verdicts, failures }: Outcome) => [
  ...verdicts.flatMap(({ findings }) => findings.slice(0, 3)),
  ...failures,
];
