import { Inject } from '@nestjs/common';
import type { IdTag } from '../options/tags.js';

// Registered symbols, so that the CommonJS and the ES build agree on them.
export const OPTIONS = Symbol.for('nestjs-idgen:options');
export const RUNTIME = Symbol.for('nestjs-idgen:runtime');
export const FEATURE = Symbol.for('nestjs-idgen:feature');

/** In a test, override it with `memoryStore()`: the app keeps its generators, and uses neither Redis nor its ledger. */
export const ID_GEN_STORE = Symbol.for('nestjs-idgen:store');

/** Provides a `RedisPool` for each entry of the `redis` option. */
export const REDIS_POOLS = Symbol.for('nestjs-idgen:redis-pools');

export function getIdGeneratorToken(tag: IdTag): symbol {
  return Symbol.for(`nestjs-idgen:generator:${String(tag).trim()}`);
}

/** Injects the `IdGenerator` of a tag that the module has named in `IdGenModule.forFeature`. */
export function InjectIdGenerator(tag: IdTag): PropertyDecorator & ParameterDecorator {
  return Inject(getIdGeneratorToken(tag));
}

export function InjectRedisPools(): PropertyDecorator & ParameterDecorator {
  return Inject(REDIS_POOLS);
}
