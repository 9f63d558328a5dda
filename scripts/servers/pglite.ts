// PostgreSQL with nothing to install: PGlite, in this process's memory, behind a port on loopback.
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { setFlagsFromString } from 'node:v8';
import { PGlite } from '@electric-sql/pglite';
import { freePort, LOOPBACK, type Server } from './daemon.js';

/** The message that ends a reply when no transaction is open: ReadyForQuery, of length 5, idle. */
const IDLE = Buffer.from('Z\0\0\0\x05I');
const TERMINATE = 'X'.charCodeAt(0);

/** Each message is a type byte, a length that counts itself, and a body. The first has no type byte. */
async function* messagesOf(socket: Socket): AsyncGenerator<Buffer> {
  let [rest, lengthAt] = [Buffer.alloc(0), 0];
  for await (const chunk of socket as AsyncIterable<Buffer>) {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= lengthAt + 4) {
      const end = lengthAt + rest.readUInt32BE(lengthAt);
      if (rest.length < end) break;
      if (rest[0] === TERMINATE) return;
      yield rest.subarray(0, end);
      [rest, lengthAt] = [rest.subarray(end), 1];
    }
  }
}

/**
 * PGlite has one session, so connections take turns: each keeps it until its statement or transaction has ended.
 * The pglite-socket package hands it over in the middle of a statement, which fails under concurrent requests.
 */
export async function startPglite(): Promise<Server> {
  // To optimise PGlite's WebAssembly takes more time than so short a life can win back.
  setFlagsFromString('--liftoff-only');
  const database = await PGlite.create();
  let lastTurn = Promise.resolve();

  /** Waits for the session, and gives the function that hands it on. */
  function takeTurn(): Promise<() => void> {
    return new Promise((granted) => {
      lastTurn = lastTurn.then(() => new Promise((endTurn) => granted(endTurn)));
    });
  }

  async function serve(socket: Socket): Promise<void> {
    let endTurn: (() => void) | undefined;
    try {
      for await (const message of messagesOf(socket)) {
        endTurn ??= await takeTurn();
        const reply = Buffer.from(await database.execProtocolRaw(message));
        socket.write(reply);
        if (!reply.subarray(-IDLE.length).equals(IDLE)) continue;
        endTurn();
        endTurn = undefined;
      }
    } finally {
      if (endTurn) await database.exec('ROLLBACK').finally(endTurn);
    }
  }

  const sockets = new Set<Socket>();
  const port = await freePort();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
    serve(socket).catch(() => socket.destroy());
  });
  await once(server.listen(port, LOOPBACK), 'listening');
  return {
    url: `postgres://postgres@${LOOPBACK}:${port}/postgres`,
    port,
    async stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
      await takeTurn();
      await database.close();
    },
  };
}
