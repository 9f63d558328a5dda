/** Where a program may already be, and what each package manager calls it. */
export interface Program {
  /** The executable's name. */
  file: string;
  /** What `--version` must print, when not any version will do. */
  version?: RegExp;
  /** Folders to search after `PATH`. */
  folders?: string[];
  /** Tried in the order in which they are written. */
  packages: { conda?: string; apt?: string; brew?: string };
}

const POSTGRES_FOLDERS = [18, 17, 16, 15, 14, 13].map((major) => `/usr/lib/postgresql/${major}/bin`);

export const PROGRAMS = {
  redis: { file: 'redis-server', packages: { conda: 'redis-server=8', brew: 'redis', apt: 'redis-server' } },
  'redis-6.2': { file: 'redis-server', version: /v=6\.2\./, packages: { conda: 'redis-server=6.2' } },
  'redis-7.0': {
    file: 'redis-server',
    version: /v=7\.0\./,
    packages: { apt: 'redis-server', conda: 'redis-server=7.0' },
  },
  'redis-8': { file: 'redis-server', version: /v=8\./, packages: { conda: 'redis-server=8', brew: 'redis' } },
  valkey: {
    file: 'valkey-server',
    packages: { conda: 'valkey-server', brew: 'valkey', apt: 'valkey-server' },
  },
  kvrocks: { file: 'kvrocks', packages: { conda: 'kvrocks' } },
  twemproxy: { file: 'nutcracker', folders: ['/usr/sbin'], packages: { apt: 'nutcracker' } },
  postgres: {
    file: 'postgres',
    folders: [...POSTGRES_FOLDERS, '/opt/homebrew/opt/postgresql@17/bin', '/usr/local/opt/postgresql@17/bin'],
    packages: { apt: 'postgresql', conda: 'postgresql', brew: 'postgresql@17' },
  },
  pgbouncer: { file: 'pgbouncer', folders: ['/usr/sbin'], packages: { apt: 'pgbouncer', brew: 'pgbouncer' } },
  mariadb: {
    file: 'mariadbd',
    folders: ['/usr/sbin'],
    packages: { apt: 'mariadb-server-core mariadb-client-core', brew: 'mariadb' },
  },
  galera: { file: 'libgalera_smm.so', folders: ['/usr/lib/galera'], packages: { apt: 'galera-4' } },
  // MariaDB installs a mysqld too.
  mysql: { file: 'mysqld', version: /^(?!.*MariaDB)/s, packages: { conda: 'mysql-server', brew: 'mysql' } },
  'node-lowest': { file: 'node', version: /^v20\.19\./, packages: { conda: 'nodejs=20.19' } },
  'node-lts': { file: 'node', version: /^v26\./, packages: { conda: 'nodejs=26' } },
  mongodb: { file: 'mongod', packages: { conda: 'mongodb' } },
  faketime: { file: 'faketime', packages: { apt: 'faketime' } },
  openssl: { file: 'openssl', packages: { conda: 'openssl', apt: 'openssl', brew: 'openssl' } },
  chromium: { file: 'chromium', packages: { apt: 'chromium' } },
} satisfies Record<string, Program>;

export type ProgramName = keyof typeof PROGRAMS;

export const ENGINES = ['redis-6.2', 'redis-7.0', 'redis-8', 'valkey'] as const;

/** `'redis'` is whichever version is at hand. */
export type Engine = 'redis' | (typeof ENGINES)[number];
