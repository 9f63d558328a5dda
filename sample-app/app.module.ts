import { Module, ValidationPipe } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { APP_FILTER, APP_PIPE } from '@nestjs/core';
import { TerminusModule } from '@nestjs/terminus';
import { TypeOrmModule } from '@nestjs/typeorm';
import { IdGenModule } from 'nestjs-idgen';
import { IdGenHealthIndicator } from 'nestjs-idgen/terminus';
import { databaseOptions } from './database-options.js';
import { HealthController } from './health.controller.js';
import { idOptions } from './id-options.js';
import { IdGenErrorFilter } from './ids/id-gen-error.filter.js';
import { IdsController } from './ids/ids.controller.js';
import { OrdersModule } from './orders/orders.module.js';
import { readSettings } from './settings.js';

@Module({
  imports: [
    ConfigModule.forRoot({ isGlobal: true, validate: readSettings, skipProcessEnv: true }),
    IdGenModule.forRootAsync({ inject: [ConfigService], useFactory: idOptions }),
    TypeOrmModule.forRootAsync({ inject: [ConfigService], useFactory: databaseOptions }),
    TerminusModule,
    OrdersModule,
  ],
  controllers: [IdsController, HealthController],
  providers: [
    IdGenHealthIndicator,
    { provide: APP_FILTER, useClass: IdGenErrorFilter },
    {
      provide: APP_PIPE,
      useValue: new ValidationPipe({ transform: true, whitelist: true, forbidNonWhitelisted: true }),
    },
  ],
})
export class AppModule {}
