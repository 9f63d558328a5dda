import type { IdGen } from 'nestjs-idgen/core';
import type { Model, ModelStatic } from 'sequelize';

export async function fillIds(model: ModelStatic<Model>, tag: string, ids: IdGen) {
  const postgres = model.sequelize?.getDialect() === 'postgres';
  async function fill(rows: Model[]) {
    const isEmpty = (row: Model) => row.isNewRecord && row.get('id') == null;
    const empty = rows.filter(isEmpty);
    const fresh = await ids.nextMany(tag, empty.length, { as: 'bigint' });
    empty.forEach((row, index) => isEmpty(row) && row.setDataValue('id', `${fresh[index]}`));
  }
  model.addHook('beforeValidate', (row) => fill([row]));
  model.addHook('beforeCreate', (row) => fill([row]));
  model.addHook('beforeBulkCreate', (rows, { updateOnDuplicate }) => {
    if (updateOnDuplicate?.includes('id')) throw new Error('This could overwrite a key.');
    return fill(rows);
  });
  model.addHook('afterBulkCreate', (rows, { ignoreDuplicates, updateOnDuplicate, returning }) => {
    const unknown = ignoreDuplicates || (updateOnDuplicate && !(postgres && returning === true));
    if (unknown) rows.forEach((row) => row.setDataValue('id', undefined));
  });
  model.addHook('beforeUpsert', (_, { conflictFields }) => {
    if (!postgres || conflictFields?.includes('id') === false) throw new Error('This could overwrite a key.');
  });
  const probe = await model.sequelize?.query('SELECT 9007199254740993 AS id', { plain: true });
  if (typeof probe?.id === 'number') throw new Error('This driver rounds IDs.');
}
