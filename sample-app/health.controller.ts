import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService } from '@nestjs/terminus';
import type { HealthCheckResult } from '@nestjs/terminus';
import { IdGenHealthIndicator } from 'nestjs-idgen/terminus';
import { DatabaseHealth } from './database/database.health.js';

@Controller('health')
export class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly ids: IdGenHealthIndicator,
    private readonly database: DatabaseHealth,
  ) {}

  @Get()
  @HealthCheck()
  check(): Promise<HealthCheckResult> {
    return this.health.check([() => this.ids.isHealthy('ids'), () => this.database.isHealthy()]);
  }
}
