// An app's invoices in one database, and the ledger beside them.
import type { IdGen, SeriesOptions } from 'nestjs-idgen/core';
import { createIdGen } from 'nestjs-idgen/core';
import { connectSql, runSql, type SqlConnection } from '../../support/sql.js';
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

export interface Books {
  ids: IdGen;
  create(): Promise<unknown>;
  insert(invoices: Invoice[]): Promise<unknown>;
  delete(invoices: Invoice[]): Promise<unknown>;
  all(): Promise<Invoice[]>;
  /** Gives the invoice's number, or null if the transaction was rolled back. */
  finalise(request: Request): Promise<string | null>;
  stop(): Promise<void>;
}

const generators = {
  invoice: { strategy: 'serial', pattern: 'INV-{seq}', gapless: true, requireScope: true },
} as const;
/** So that a kill often finds the transaction open. */
const OPEN_MS = 2;

const draw = (ids: IdGen, { invoice, series }: Request, transaction: object) =>
  ids.next('invoice', { scope: invoice.tenant, date: new Date(invoice.time), series, transaction });

async function inSql(url: string): Promise<Books> {
  const { sqlLedger } = await import('nestjs-idgen/sql');
  const ids = await createIdGen({ ledger: sqlLedger(url), generators });
  const idle: SqlConnection[] = [];
  const valuesOf = ({ id, tenant, time, number }: Invoice) =>
    `(${id}, ${tenant}, ${time}, ${number ? `'${number}'` : 'NULL'})`;
  return {
    ids,
    // The number has no unique index, so that a repeat is stored and can be counted.
    create: () =>
      runSql(url, 'CREATE TABLE invoices (id INT PRIMARY KEY, tenant INT, time BIGINT, number VARCHAR(40))'),
    insert: (invoices) => runSql(url, `INSERT INTO invoices VALUES ${invoices.map(valuesOf).join()}`),
    delete: (invoices) => runSql(url, `DELETE FROM invoices WHERE id IN (${invoices.map(({ id }) => id)})`),
    all: async () =>
      (await runSql(url, 'SELECT * FROM invoices')).map((row) => ({ ...row, time: Number(row.time) })),
    async finalise(request) {
      const [sql, { id }] = [idle.pop() ?? (await connectSql(url)), request.invoice];
      try {
        await sql.query('BEGIN');
        const [stored] = await sql.query(`SELECT number FROM invoices WHERE id = ${id} FOR UPDATE`);
        const number = stored.number ?? (await draw(ids, request, sql.client));
        await sql.query(`UPDATE invoices SET number = '${number}' WHERE id = ${id}`);
        await sleep(OPEN_MS);
        return request.rollsBack ? await sql.query('ROLLBACK').then(() => null) : number;
      } finally {
        // A refused call must take no number, even so.
        await sql.query('COMMIT');
        idle.push(sql);
      }
    },
    stop: () => ids.close(),
  };
}

async function inMongo(url: string): Promise<Books> {
  const [{ default: mongoose }, { mongoLedger }] = await Promise.all([
    import('mongoose'),
    import('nestjs-idgen/mongo'),
  ]);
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
