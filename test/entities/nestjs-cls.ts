import { jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

/** An app with nestjs-cls around a database. `transaction` is what `@InjectTransaction()` gives all requests. */
export async function transactionHost(database: unknown, adapterFor: (token: string) => Promise<any>) {
  // These packages `require` Nest's ES modules, which Jest can do only with this help.
  for (const name of [
    'common',
    'core',
    'core/injector/injector',
    'core/errors/exceptions/unknown-dependencies.exception',
  ]) {
    const exported = await import(`@nestjs/${name}`);
    jest.doMock(`@nestjs/${name}`, () => exported);
  }
  const { ClsModule } = await import('nestjs-cls');
  const { ClsPluginTransactional, InjectTransaction, TransactionHost } =
    await import('@nestjs-cls/transactional');
  @Injectable()
  class Invoices {
    constructor(@InjectTransaction() readonly transaction: object) {}
  }
  const providers = [{ provide: 'database', useValue: database }];
  const plugin = new ClsPluginTransactional({
    imports: [{ module: class Database {}, providers, exports: providers }],
    adapter: await adapterFor('database'),
    enableTransactionProxy: true,
  });
  const app = await NestFactory.createApplicationContext(
    { module: class App {}, imports: [ClsModule.forRoot({ plugins: [plugin] })], providers: [Invoices] },
    { logger: false, abortOnError: false },
  );
  return {
    host: app.get(TransactionHost),
    transaction: app.get(Invoices).transaction,
    close: () => app.close(),
  };
}
