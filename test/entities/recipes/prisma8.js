import { ParamRef } from '@prisma/orm-postgres/relational-core/ast';

export const fillIds = (ids, tagsByTable) => ({
  name: 'generated-ids',
  async beforeCompile({ ast, meta }) {
    if (ast.kind !== 'insert' || !Object.hasOwn(tagsByTable, ast.table.name)) return;
    const rows = ast.rows.map((row) => ({ ...row }));
    const empty = rows.filter(({ id }) => !id || id.kind === 'default-value');
    const fresh = await ids.nextMany(tagsByTable[ast.table.name], empty.length, { as: 'bigint' });
    empty.forEach((row, index) => (row.id = ParamRef.of(fresh[index], { codec: { codecId: 'pg/int8@1' } })));
    return { ast: ast.withRows(rows), meta };
  },
});
