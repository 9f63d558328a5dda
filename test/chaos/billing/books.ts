// An app's invoices in one database, and the ledger beside them.
import mongoose from 'mongoose';
import { createIdGen, GeneratedId, type IdGen, type SeriesOptions } from 'nestjs-idgen/core';
import { mongoLedger } from 'nestjs-idgen/mongo';
import { sqlLedger } from 'nestjs-idgen/sql';
import { fillGeneratedIds } from 'nestjs-idgen/typeorm';
import { DataSource, EntitySchema } from 'typeorm';
import { sleep } from '../../support/wait.js';

export interface Invoice {
  id: number;
  tenant: number;
  /** Its date, in Unix milliseconds. */
  time: number;
  /** A draft has none. */
  number: string | null;
}

/** A request to make a draft final. */
export interface Request {
  invoice: Invoice;
  series: SeriesOptions;
  rollsBack: boolean;
}

/** A request to erase a tenant's counters and patterns. */
export interface Erasure {
  leaver: number;
}

export interface Books {
  ids: IdGen;
  create(): Promise<unknown>;
  insert(invoices: Invoice[]): Promise<unknown>;
  delete(invoices: Invoice[]): Promise<unknown>;
  all(): Promise<Invoice[]>;
  ledgerNames(): Promise<string[]>;
  /** Gives the invoice's number, or null if the transaction was rolled back. */
  finalise(request: Request): Promise<string | null>;
  stop(): Promise<void>;
}

const generators = {
  invoice: { strategy: 'serial', pattern: 'INV-{seq}', gapless: true, requireScope: true },
} as const;
/** So that a kill often finds the transaction open. */
const OPEN_MS = 2;

class Row {
  declare id: number;
  declare tenant: number;
  declare time: number;
  declare isFinal: boolean;
  declare series: SeriesOptions | null;
  declare number: string | null;
}

GeneratedId<Row>('invoice', {
  as: 'string',
  when: (row) => row.isFinal,
  series: (row) => row.series,
  scope: (row) => row.tenant,
  date: (row) => new Date(row.time),
})(Row.prototype, 'number');

const draw = (ids: IdGen, { invoice, series }: Request, transaction: object) =>
  ids.next('invoice', { scope: invoice.tenant, date: new Date(invoice.time), series, transaction });

async function inSql(url: string): Promise<Books> {
  const schema = new EntitySchema<Row>({
    name: 'Row',
    target: Row,
    tableName: 'invoices',
    columns: {
      id: { type: 'int', primary: true },
      tenant: { type: 'int' },
      time: { type: 'double precision' },
      isFinal: { type: 'boolean', default: false },
      series: { type: 'simple-json', nullable: true },
      // It has no unique index, so that a repeat is stored and can be counted.
      number: { type: 'varchar', nullable: true },
    },
  });
  const ids = await createIdGen({ ledger: sqlLedger(url), generators });
  const type = url.startsWith('postgres') ? 'postgres' : 'mariadb';
  const database = fillGeneratedIds(new DataSource({ type, url, entities: [schema] }), ids);
  await database.initialize().catch((error) => ids.close().then(() => Promise.reject(error)));
  const valuesOf = ({ id, tenant, time, number }: Invoice) =>
    `(${id}, ${tenant}, ${time}, ${number ? `'${number}'` : 'NULL'})`;
  return {
    ids,
    create: () => database.synchronize(),
    insert: (rows) =>
      database.query(`INSERT INTO invoices (id, tenant, time, number) VALUES ${rows.map(valuesOf)}`),
    delete: (rows) => database.query(`DELETE FROM invoices WHERE id IN (${rows.map(({ id }) => id)})`),
    all: () => database.query('SELECT id, tenant, time, number FROM invoices'),
    ledgerNames: async () =>
      (await database.query('SELECT name FROM idgen_ledger')).map(({ name }: any) => String(name)),
    async finalise({ invoice, series, rollsBack }) {
      const runner = database.createQueryRunner();
      await runner.startTransaction();
      try {
        const draft = await runner.manager.findOneByOrFail(Row, { id: invoice.id });
        const { number } = await runner.manager.save(Object.assign(draft, { isFinal: true, series }));
        await sleep(OPEN_MS);
        return rollsBack ? await runner.rollbackTransaction().then(() => null) : number;
      } finally {
        // A refused call must take no number, even so.
        if (runner.isTransactionActive) await runner.commitTransaction();
        await runner.release();
      }
    },
    stop: () => ids.close().then(() => database.destroy()),
  };
}

async function inMongo(url: string): Promise<Books> {
  const client = await mongoose.mongo.MongoClient.connect(url);
  const ids = await createIdGen({ ledger: mongoLedger(client.db()), generators }).catch((error) =>
    client.close().then(() => Promise.reject(error)),
  );
  const invoices = client.db().collection<Invoice>('invoices');
  return {
    ids,
    async create() {
      // The transaction of a killed process holds its counter this long. The default is a minute.
      await client.db('admin').command({ setParameter: 1, transactionLifetimeLimitSeconds: 1 });
      await invoices.createIndex({ id: 1 });
    },
    insert: (rows) => invoices.insertMany(rows.map((row) => ({ ...row }))),
    delete: (rows) => invoices.deleteMany({ id: { $in: rows.map(({ id }) => id) } }),
    all: () => invoices.find({}, { projection: { _id: 0 } }).toArray(),
    ledgerNames: async () => (await client.db().collection('idgen_ledger').distinct('_id')).map(String),
    finalise: (request) =>
      client.withSession((session) =>
        session.withTransaction(async () => {
          const { id } = request.invoice;
          const stored = await invoices.findOne({ id }, { session });
          const number = stored!.number ?? (await draw(ids, request, session));
          await invoices.updateOne({ id }, { $set: { number } }, { session });
          await sleep(OPEN_MS);
          return request.rollsBack ? session.abortTransaction().then(() => null) : number;
        }),
      ),
    stop: () => ids.close().then(() => client.close()),
  };
}

export const openBooks = (url: string) => (url.startsWith('mongodb') ? inMongo(url) : inSql(url));
