import type { EntityMetadata } from '@mikro-orm/core';
import { type GeneratedField, generatedFieldsOf } from '../../entities/generated-id.decorator.js';

/** The marked fields that MikroORM maps. Pivot tables have no class. */
export function marksOf(meta: EntityMetadata | undefined): GeneratedField[] {
  const fields = generatedFieldsOf(meta?.prototype as object | undefined);
  return fields.filter(({ property }) => property in meta!.properties);
}
