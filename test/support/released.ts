import { join } from 'node:path';
import { buildReleased, type Release } from '../../scripts/released.js';

const SQL_ENTRIES: Record<Release, string> = { '28e5400': 'sql/index.js', bfb3c43: 'ledger/sql/index.js' };

/** The exports of a release's main entry, and its `sqlLedger`. */
export async function loadReleased(commit: Release = '28e5400') {
  const dist = join(await buildReleased(commit), 'dist/esm');
  return { ...(await import(join(dist, 'index.js'))), ...(await import(join(dist, SQL_ENTRIES[commit]))) };
}
