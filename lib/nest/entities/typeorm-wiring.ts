import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { IdGenService } from '../id-gen.service.js';
import { assignIds } from './assign.js';
import { generatedFieldsOf } from './generated-id.decorator.js';

/** Makes every TypeORM DataSource of the app fill `@GeneratedId()` fields. */
@Injectable()
export class TypeOrmWiring implements OnModuleInit {
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(IdGenService) private readonly ids: IdGenService,
  ) {}

  onModuleInit(): void {
    for (const { instance } of this.discovery.getProviders()) {
      if (instance?.['@instanceof'] !== Symbol.for('DataSource')) continue;
      instance.subscribers.push({
        beforeInsert: ({ entity, metadata }: { entity: object; metadata: { target: new () => object } }) =>
          generatedFieldsOf(metadata.target.prototype).length && assignIds(this.ids, entity, metadata.target),
      });
    }
  }
}
