import type { DataSource, QueryRunner } from 'typeorm';
import { checkCollation, MYSQL_COLLATION, needsCase } from '../../entities/columns.js';
import type { IdService } from '../../entities/source.js';
import type { IdColumn } from './id-columns.js';
import { isMySql } from './marks.js';

const SQL_SERVER_COLLATION =
  'SELECT collation_name AS name FROM sys.columns WHERE object_id = OBJECT_ID(@0) AND name = @1';

/** Refuses a text column that would take two IDs for one. False if a table is not there yet to be asked. */
export async function checkCollations(
  dataSource: DataSource,
  columns: readonly IdColumn[],
  ids: IdService,
  runner?: QueryRunner,
): Promise<boolean> {
  let sawAll = true;
  for (const { column, mark, field, sqlType } of columns) {
    if (column !== mark.column || !needsCase(field, ids.describe(field.tag), sqlType)) continue;
    const { database, tableName, tablePath } = column.entityMetadata;
    // MySQL and SQL Server ignore case by default, so only they can say what is in force.
    let found: { name: string | null }[] = [{ name: column.collation ?? sqlType }];
    if (isMySql(dataSource)) {
      found = await dataSource.query(
        MYSQL_COLLATION,
        [database ?? null, tableName, column.databaseName],
        runner,
      );
    } else if (dataSource.options.type === 'mssql') {
      found = await dataSource.query(SQL_SERVER_COLLATION, [tablePath, column.databaseName], runner);
    }
    for (const { name } of found) checkCollation(field, name ?? 'binary');
    sawAll &&= found.length > 0;
  }
  return sawAll;
}
