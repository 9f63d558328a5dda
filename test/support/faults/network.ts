import type { TcpProxy } from '../../../scripts/servers/proxy.js';
import type { Fault } from './fault.js';

/** Rare enough for a new connection to get through its handshake. */
const REPLIES_PER_LOSS = 13;

export function networkFaults(proxies: TcpProxy[]): Fault[] {
  const set = (change: Partial<TcpProxy>) => proxies.forEach((proxy) => Object.assign(proxy, change));
  return [
    {
      name: 'lost replies',
      traits: [],
      async start() {
        let replies = 0;
        set({ losesReply: () => replies++ % REPLIES_PER_LOSS === 0 });
        return () => set({ losesReply: undefined });
      },
    },
    {
      name: 'slow network',
      traits: [],
      async start() {
        set({ latencyMs: 150 });
        return () => set({ latencyMs: 0 });
      },
    },
    {
      name: 'silent connections',
      traits: [],
      start: async () => proxies.forEach((proxy) => proxy.silence()),
    },
  ];
}
