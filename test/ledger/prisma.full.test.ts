import { describe } from '@jest/globals';
import { usePrismaApp } from '../entities/prisma.js';
import { ALL_DATABASES } from './databases.js';
import { sqlTransactionContract, useTransactions } from './transaction-contract.js';

describe.each([6, 7] as const)('reserveIn with Prisma %d', (version) => {
  const app = usePrismaApp(version);

  describe.each(ALL_DATABASES)('on $name', (kind) => {
    sqlTransactionContract(useTransactions(kind), async (url, size) => {
      const plain = app.connect[kind.name === 'PostgreSQL' ? kind.name : 'MariaDB'](url, size);
      const client = plain.$extends({});
      return {
        transact: (work) => client.$transaction(work, { maxWait: 30_000, timeout: 30_000 }),
        outside: [plain, client],
        end: () => plain.$disconnect(),
      };
    });
  });
});
