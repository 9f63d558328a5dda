import type { RedisServer } from '../../../scripts/servers/index.js';
import type { Fault } from '../faults/fault.js';

export interface Topology {
  /** The `redis` option of the app of this number, less the user. */
  redis(index: number): any;
  /** The servers that take the apps' calls now. */
  primaries(): Promise<RedisServer[]>;
  /** The faults that only this topology has. */
  faults: Fault[];
  /** Whether one server orders all calls, so that the order across processes is promised. */
  isOrdered: boolean;
  /** Waits until the replicas are in step again, so that the next fault stands alone. */
  settle?(): Promise<void>;
  stop(): Promise<void>;
}
