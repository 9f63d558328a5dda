// TypeORM is an optional peer of the main entry, so this folder imports its types only.
import type { DataSource, EntitySubscriberInterface, InsertEvent, QueryRunner } from 'typeorm';
import { fillSlots, type IdSource, type Slot } from '../../entities/assign.js';
import { exactly } from './exactly.js';
import { watchInserts } from './insert.js';
import { emptyCellsOf, marksOf } from './marks.js';

const SUBSCRIBER = Symbol.for('nestjs-idgen:subscriber');

class Subscriber implements EntitySubscriberInterface {
  private readonly waiting = new Map<QueryRunner, Slot[]>();

  constructor(public source: IdSource) {}

  /** TypeORM announces all rows of a write in one go, and then awaits what was returned for any of them. */
  beforeInsert({ entity, metadata, queryRunner }: InsertEvent<object | undefined>): Promise<void> | void {
    const cells = entity ? emptyCellsOf(metadata, entity) : [];
    if (cells.length === 0) return;
    const slots = this.waiting.get(queryRunner);
    if (slots) return void slots.push(...cells);
    this.waiting.set(queryRunner, cells);
    return Promise.resolve().then(() => {
      this.waiting.delete(queryRunner);
      return fillSlots(this.source, cells);
    });
  }
}

export function isDataSource(value: unknown): value is DataSource {
  // An own property, read without a getter: some providers are proxies that answer to any name.
  return Object.getOwnPropertyDescriptor(Object(value), '@instanceof')?.value === Symbol.for('DataSource');
}

/** Makes a DataSource fill marked columns, initialised or not. A second call only replaces the source. */
export function attach(dataSource: DataSource & { [SUBSCRIBER]?: Subscriber }, source: IdSource): void {
  const subscriber = (dataSource[SUBSCRIBER] ??= install(dataSource, source));
  subscriber.source = source;
  prepare(dataSource, subscriber);
}

function install(dataSource: DataSource, source: IdSource): Subscriber {
  const subscriber = new Subscriber(source);
  watchInserts(dataSource, { nextMany: (...args) => subscriber.source.nextMany(...args) });
  // Each initialize() replaces the subscribers and the metadata.
  const build = dataSource['buildMetadatas'].bind(dataSource);
  dataSource['buildMetadatas'] = () => build().then(() => prepare(dataSource, subscriber));
  return subscriber;
}

function prepare(dataSource: DataSource, subscriber: Subscriber): void {
  if (!dataSource.subscribers.includes(subscriber)) dataSource.subscribers.push(subscriber);
  for (const { column, field } of dataSource.entityMetadatas.flatMap(marksOf)) {
    column.transformer ??= exactly(field);
    // Other columns stay updatable, so that old rows can be given a number.
    if (column.isPrimary) column.isUpdate = false;
  }
}
