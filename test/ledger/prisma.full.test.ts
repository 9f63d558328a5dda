import { describe, test } from '@jest/globals';
import { usePrismaApp } from '../entities/prisma.js';
import { ALL_DATABASES, PASSWORD } from './databases.js';
import { expectFailure } from './failure.js';
import { sqlTransactionContract, useTransactions } from './transaction-contract.js';

describe.each([6, 7] as const)('reserveIn with Prisma %d', (version) => {
  const app = usePrismaApp(version);

  describe.each(ALL_DATABASES)('on $name', (kind) => {
    const context = useTransactions(kind);

    if (kind.name === 'MariaDB') {
      test("refuses the client even where the server's autocommit is off", async () => {
        await context.db.run('SET GLOBAL autocommit = 0');
        const client = app.connect.MariaDB(context.db.server.url);
        await expectFailure(() => context.draw(client, 'a'), 'INVALID_ARGUMENT', PASSWORD).finally(() =>
          Promise.all([context.db.run('SET GLOBAL autocommit = 1'), client.$disconnect()]),
        );
      });
    }

    sqlTransactionContract(context, async (url, size) => {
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
