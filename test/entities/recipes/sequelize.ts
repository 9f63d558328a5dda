import type { IdGenService } from 'nestjs-idgen';
import type { Model, ModelStatic } from 'sequelize';

export function fillIds(model: ModelStatic<Model>, tag: string, ids: IdGenService) {
  async function fill(rows: Model[]) {
    const empty = rows.filter((row) => row.isNewRecord && row.get('id') == null);
    const fresh = await ids.nextMany(tag, empty.length);
    empty.forEach((row, index) => row.set('id', fresh[index]));
  }
  model.addHook('beforeValidate', (row) => fill([row]));
  model.addHook('beforeBulkCreate', fill);
  model.addHook('beforeUpsert', (_, { conflictFields }) => {
    if (conflictFields?.includes('id') === false) throw new Error('This upsert would overwrite a key.');
  });
}
