import { join } from 'node:path';
import { buildReleased } from '../../scripts/released.js';

/** The exports of the released version's main entry, and its `sqlLedger`. */
export async function loadReleased() {
  const dist = join(await buildReleased(), 'dist/esm');
  return { ...(await import(join(dist, 'index.js'))), ...(await import(join(dist, 'sql/index.js'))) };
}
