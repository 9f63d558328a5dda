import type { DataSource } from 'typeorm';
import { checkRawRows, loadReturned } from './columns.js';
import { storeParameters } from './conditions.js';
import { outsideSave } from './drafts.js';
import { beforeInsert, beforeUpdate, fillCells, save } from './fill.js';
import { execute, onStatement } from './insert.js';
import { type Hooks, installHooks, watchInitialisation } from './internals.js';
import { type LateService, Link } from './link.js';
import { cellsIn, hasIdColumns, tableOf } from './marks.js';
import { copyOperators } from './operators.js';
import { relationQuery, watchRelationIds } from './own-parameters.js';

/**
 * Makes a DataSource fill marked columns, initialised or not. A second call only replaces the service. One that
 * is known to have no ID column is left as it is.
 */
export function attach(dataSource: DataSource, service: LateService): void {
  const isBuilt = dataSource.entityMetadatas.length > 0;
  if (dataSource.isInitialized && isBuilt && !hasIdColumns(dataSource)) return;
  const link = Link.of(dataSource) ?? watch(new Link(dataSource, service));
  link.service = service;
  prepare(link);
}

function watch(link: Link): Link {
  const check = async (): Promise<void> => {
    try {
      if (link.service.now()) await link.check();
    } catch (error) {
      await link.dataSource.destroy();
      throw error;
    }
  };
  watchInitialisation(link.dataSource, () => prepare(link), check);
  return link;
}

function prepare(link: Link): void {
  if (!hasIdColumns(link.dataSource)) return;
  installHooks(link.dataSource, hooksFor(link));
  link.prepare();
}

function hooksFor(link: Link): Hooks {
  return {
    listen: outsideSave,
    announce: (...args) => beforeInsert(link, ...args),
    announcedUpdate: (...args) => beforeUpdate(link, ...args),
    save: (call) => save(link, call),
    insert(builder, run) {
      const table = tableOf(builder);
      return table ? execute(link, builder, table, run) : run();
    },
    beforeMongoInsert: (rows) => fillCells(link, undefined, cellsIn(rows)),
    statement(builder) {
      onStatement(link, builder);
      return storeParameters(builder, link);
    },
    where: copyOperators,
    relationQuery: (...args) => relationQuery(link.dataSource, ...args),
    relationIds: watchRelationIds,
    async select(builder, run) {
      if (!link.service.now()) await link.waitToRead(builder);
      const rows = await run();
      checkRawRows(rows, builder, link.columns);
      return rows;
    },
    returned: loadReturned,
  };
}
