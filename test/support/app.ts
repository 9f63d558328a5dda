import 'reflect-metadata';
import type { INestApplicationContext, LoggerService, ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { IdGenModule, IdGenService, type IdGenOptions } from '../../lib/index.js';

export interface LogLine {
  level: string;
  message: string;
}

export interface BootedApp {
  app: INestApplicationContext;
  ids: IdGenService;
  /** What went through Nest's logger. It is one for the process, so the app booted last gets every line. */
  logs: LogLine[];
  close(): Promise<void>;
}

function recorder(logs: LogLine[]): LoggerService {
  const at = (level: string) => (message: unknown) => void logs.push({ level, message: String(message) });
  return { log: at('log'), warn: at('warn'), error: at('error'), debug: at('debug'), verbose: at('verbose') };
}

/**
 * A real Nest app around `IdGenModule.forRoot(options)`. It rejects with the error that stopped the boot.
 * `build` is today's code, or what `loadReleased` gives.
 */
export async function bootApp(
  options: IdGenOptions,
  extra: ModuleMetadata = {},
  build = { IdGenModule, IdGenService },
): Promise<BootedApp> {
  class TestApp {}
  const logs: LogLine[] = [];
  const imports = [build.IdGenModule.forRoot(options), ...(extra.imports ?? [])];
  const app = await NestFactory.createApplicationContext(
    { ...extra, module: TestApp, imports },
    { logger: recorder(logs), abortOnError: false },
  );
  return { app, ids: app.get(build.IdGenService), logs, close: () => app.close() };
}
