import { type DynamicModule, Module, type Provider } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { IdGenError, quote } from '../errors.js';
import { declarationOf, declare } from '../core/settings.js';
import type { GeneratorOptions } from '../strategies/index.js';
import { readTag } from '../options/call.js';
import type { Runtime } from '../core/runtime.js';
import { IdGenService } from './id-gen.service.js';
import { IdGenerator } from './id-generator.js';
import type { IdTag } from '../options/tags.js';
import { FEATURE, getIdGeneratorToken, RUNTIME } from './tokens.js';

/** Generators to declare, by tag. Or only the tags to inject, where they are declared elsewhere or not at all. */
export type FeatureGenerators = Partial<Record<IdTag, GeneratorOptions>> | readonly IdTag[];

@Module({})
class IdGenFeatureModule {}

/**
 * What every `forFeature` of the app declares. Nest knows all modules before it builds any provider, so no call can
 * reach a tag before its declaration does.
 */
export function featuresOf(modules: ModulesContainer): unknown[] {
  return [...modules.values()].flatMap((module) => module.providers.get(FEATURE)?.instance ?? []);
}

/** A module that is loaded lazily comes after the boot, and can only repeat what was declared by then. */
function checkDeclared({ settings }: Runtime, generators: object): void {
  const known = new Map(settings.generators);
  declare(known, generators, settings.layout);
  const late = [...known.keys()].find((tag) => !settings.generators.has(tag));
  if (late === undefined) return;
  throw new IdGenError(
    'INVALID_OPTIONS',
    `The tag ${quote(late)} is declared after the boot. Declare it in forRoot.`,
  );
}

export function featureModule(feature: FeatureGenerators): DynamicModule {
  const listed = Array.isArray(feature);
  const generators = listed ? {} : feature;
  const tags = (listed ? feature : Object.keys(feature)) as IdTag[];
  const providers = tags.map((tag): Provider => ({
    provide: getIdGeneratorToken(tag),
    inject: [
      { token: IdGenService, optional: true },
      { token: RUNTIME, optional: true },
    ],
    useFactory(ids: IdGenService | undefined, runtime: Runtime): IdGenerator {
      if (!ids) {
        throw new IdGenError(
          'INVALID_OPTIONS',
          'forFeature needs a global IdGenModule.forRoot or forRootAsync in the app.',
        );
      }
      checkDeclared(runtime, generators);
      declarationOf(runtime.settings, readTag(tag));
      return new IdGenerator(ids, readTag(tag) as IdTag);
    },
  }));
  return {
    module: IdGenFeatureModule,
    providers: [{ provide: FEATURE, useValue: generators }, ...providers],
    exports: providers,
  };
}
