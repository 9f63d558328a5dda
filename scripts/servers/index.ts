// Real servers for the sample app, the tests and the benchmark: each on loopback, a free port and a temporary folder.
export { freePort, type Server } from './daemon.js';
export {
  startMariaDb,
  startMongo,
  startMongoMembers,
  startMysql,
  startPostgres,
  type DatabaseServer,
  type PostgresServer,
} from './databases.js';
export { findChromium, findProgram } from './find.js';
export { startGalera } from './galera.js';
export { startPgBouncer } from './pgbouncer.js';
export { ENGINES, type Engine } from './programs.js';
export { startRedis, type RedisServer, type RedisServerOptions } from './redis.js';
export { startKvrocks, startTwemproxy, type CompatibleServer } from './compatible.js';
