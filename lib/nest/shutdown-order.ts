import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { IdGenError } from '../errors.js';

/**
 * Makes a module's shutdown hook run after those of all other modules, which may still need IDs.
 * Nest runs them by each module's distance from the root, the farthest last. Global modules tie at the largest number.
 */
export function shutDownLast(moduleClass: Type, modules: ModulesContainer): void {
  const own = [...modules.values()].filter(({ metatype }) => metatype === moduleClass);
  if (own.length === 0 || own.some(({ distance }) => typeof distance !== 'number')) {
    throw new IdGenError(
      'MISSING_PEER',
      'This version of Nest orders its shutdown hooks in a way that nestjs-idgen does not know. Upgrade nestjs-idgen.',
    );
  }
  for (const module of own) module.distance = Infinity;
}
