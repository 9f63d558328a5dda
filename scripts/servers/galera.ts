import { join } from 'node:path';
import { freePort, LOOPBACK } from './daemon.js';
import { startMariaDb, type DatabaseServer } from './databases.js';
import { findProgram } from './find.js';

/** Two MariaDB nodes that both take writes. */
export async function startGalera(): Promise<DatabaseServer[]> {
  const provider = await findProgram('galera');
  const env = { ...process.env, PATH: `${join(import.meta.dirname, 'bin')}:${process.env.PATH}` };
  const startNode = async (port: number, peer: string): Promise<DatabaseServer> => {
    const options = [
      `gmcast.listen_addr=tcp://${LOOPBACK}:${port}`,
      `ist.recv_addr=${LOOPBACK}:${await freePort()}`,
      'gcache.size=8M',
    ];
    return startMariaDb(
      [
        '--wsrep-on=ON',
        `--wsrep-provider=${provider}`,
        `--wsrep-provider-options=${options.join(';')}`,
        `--wsrep-cluster-address=gcomm://${peer}`,
        `--wsrep-node-address=${LOOPBACK}:${port}`,
        '--wsrep-sst-method=local',
        '--binlog-format=ROW',
        '--innodb-autoinc-lock-mode=2',
      ],
      env,
    );
  };
  const port = await freePort();
  const first = await startNode(port, '');
  try {
    return [first, await startNode(await freePort(), `${LOOPBACK}:${port}`)];
  } catch (error) {
    await first.stop();
    throw error;
  }
}
