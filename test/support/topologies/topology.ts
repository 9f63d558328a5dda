import type { RedisServer } from '../../../scripts/servers/index.js';
import type { Fault } from '../faults/fault.js';

export interface Topology {
  /** The `redis` option of the app of this number, less the user, if it has a Redis. */
  redis(index: number): any;
  /** Whether its servers have no users. */
  isOpen?: boolean;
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
