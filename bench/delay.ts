// A process that stands between the app and its servers, and holds each request back for some ms.
import { constants, setPriority } from 'node:os';
import { TcpProxy } from '../scripts/servers/proxy.js';

// Where cores are few, the measured process and the servers go first.
setPriority(constants.priority.PRIORITY_LOW);

const [latencyMs, ...urls] = process.argv.slice(2);

async function delayed(url: string): Promise<string> {
  const proxy = await TcpProxy.start(Number(new URL(url).port));
  proxy.latencyMs = Number(latencyMs);
  return proxy.route(url);
}

process.once('disconnect', () => process.exit());
process.send?.(await Promise.all(urls.map(delayed)));
