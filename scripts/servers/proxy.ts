import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort, LOOPBACK } from './daemon.js';

interface Link {
  client: Socket;
  server: Socket;
  isSilent: boolean;
}

/** A TCP proxy on loopback that makes the network between an app and a server misbehave. */
export class TcpProxy {
  readonly host = LOOPBACK;
  /** Added to every request, and so to every round trip. */
  latencyMs = 0;
  /** Each reply that this accepts is dropped with its connection: the command ran, and the caller cannot know. */
  losesReply?: (reply: Buffer) => boolean;
  /** Sees each request as it leaves the client. */
  onRequest?: (request: Buffer) => void;

  private held?: Promise<void>;
  private readonly links = new Set<Link>();
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));

  private constructor(
    readonly port: number,
    /** Where new connections go. Those that are open stay where they are. */
    public targetPort: number,
  ) {}

  static async start(targetPort: number): Promise<TcpProxy> {
    const proxy = new TcpProxy(await freePort(), targetPort);
    await once(proxy.listener.listen(proxy.port, LOOPBACK), 'listening');
    return proxy;
  }

  /** The server's URL, through this proxy. */
  route(url: string): string {
    return Object.assign(new URL(url), { port: String(this.port) }).href;
  }

  /** Keeps the requests that pass during `work`, and gives what delivers them to the server once more. */
  async record(work: () => Promise<unknown>): Promise<() => Promise<void>> {
    const requests: Buffer[] = [];
    this.onRequest = (request) => requests.push(request);
    await work();
    this.onRequest = undefined;
    return async () => {
      await once(connect(this.targetPort, LOOPBACK).end(Buffer.concat(requests)).resume(), 'close');
    };
  }

  /** Keeps all requests from the server until the result is called. */
  hold(): () => void {
    let release: () => void;
    this.held = new Promise((resolve) => (release = resolve));
    return () => release();
  }

  /** Closes every open connection. */
  cut(): void {
    for (const { client, server } of this.links) {
      client.destroy();
      server.destroy();
    }
  }

  /** The open connections carry nothing more and never close, as when a firewall forgets them. */
  silence(): void {
    for (const link of this.links) link.isSilent = true;
  }

  async stop(): Promise<void> {
    this.cut();
    await once(this.listener.close(), 'close');
  }

  private accept(client: Socket): void {
    const server = connect({ host: LOOPBACK, port: this.targetPort, noDelay: true });
    const link = { client, server, isSilent: false };
    this.links.add(link);

    // A chain, so that a change of latency never reorders bytes, and a late request outlives its sender.
    let delivered: Promise<unknown> = Promise.resolve();
    client.on('data', (request: Buffer) => {
      if (link.isSilent) return;
      this.onRequest?.(request);
      const due = this.latencyMs && new Promise((resolve) => setTimeout(resolve, this.latencyMs).unref());
      delivered = Promise.all([delivered, due, this.held]).then(() => server.write(request));
    });
    server.on('data', (reply: Buffer) => {
      if (link.isSilent) return;
      if (this.losesReply?.(reply)) server.destroy();
      else client.write(reply);
    });

    client.on('close', () => {
      void delivered.then(() => {
        server.destroySoon();
        this.links.delete(link);
      });
    });
    server.on('close', () => link.isSilent || client.destroySoon());
    for (const socket of [client, server]) socket.on('error', () => undefined);
  }
}
