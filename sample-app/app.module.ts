import { Module, ValidationPipe } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { APP_INTERCEPTOR, APP_PIPE } from '@nestjs/core';
import { TerminusModule } from '@nestjs/terminus';
import { TypeOrmModule } from '@nestjs/typeorm';
import { IdGenModule } from 'nestjs-idgen';
import { IdGenHealthIndicator } from 'nestjs-idgen/terminus';
import { databaseOptions } from './database/database-options.js';
import { DatabaseHealth } from './database/database.health.js';
import { Schema } from './database/schema.js';
import { ErrorsInterceptor } from './errors.interceptor.js';
import { HealthController } from './health.controller.js';
import { idOptions } from './id-options.js';
import { Decoder } from './ids/decoder.js';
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
    DatabaseHealth,
    Schema,
    Decoder,
    { provide: APP_INTERCEPTOR, useClass: ErrorsInterceptor },
    {
      provide: APP_PIPE,
      useValue: new ValidationPipe({ transform: true, whitelist: true, forbidNonWhitelisted: true }),
    },
  ],
})
export class AppModule {}
