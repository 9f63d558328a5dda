export * from './core/public.js';
export type { FeatureGenerators } from './nest/feature.js';
export { IdGenModule, type IdGenOptionsFactory } from './nest/id-gen.module.js';
export { IdGenService } from './nest/id-gen.service.js';
export { IdGenerator } from './nest/id-generator.js';
export { ParseIdPipe, type ParseIdListOptions, type ParseIdPipeOptions } from './nest/parse-id.pipe.js';
export {
  getIdGeneratorToken,
  ID_GEN_STORE,
  InjectIdGenerator,
  InjectRedisPools,
  REDIS_POOLS,
} from './nest/tokens.js';
export type { IdGenTags } from './options/tags.js';
export type { RedisPool } from './redis/pool.js';
export type { RedisClient } from './redis/options.js';
