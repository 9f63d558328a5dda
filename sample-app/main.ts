import { join } from 'node:path';
import { ConfigService } from '@nestjs/config';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { describeIds } from 'nestjs-idgen/swagger';
import { AppModule } from './app.module.js';
import type { Settings } from './settings.js';

/** Swagger's page names no viewport, so a phone would draw it at a desktop's width. */
const ADD_VIEWPORT = `document.head.insertAdjacentHTML(
  'beforeend', '<meta name="viewport" content="width=device-width, initial-scale=1">')`;

function serveUi(app: NestExpressApplication): void {
  // This file runs from sample-app/dist.
  app.useStaticAssets(join(import.meta.dirname, '../public'));
  app.useStaticAssets(join(import.meta.dirname, 'page'));
  const about = new DocumentBuilder().setTitle('nestjs-idgen sample').build();
  SwaggerModule.setup('docs', app, describeIds(app, SwaggerModule.createDocument(app, about)), {
    customSiteTitle: 'nestjs-idgen sample API',
    customJsStr: ADD_VIEWPORT,
    swaggerOptions: { validatorUrl: null },
  });
}

function greeting(url: string, config: ConfigService<Settings, true>): string {
  const store =
    config.get('ID_STORE') === 'memory'
      ? 'the memory store, not Redis: unique in this process only'
      : 'Redis';
  return `
The sample app is ready. Ctrl-C stops it.

  IDs      from ${store}
  Page     ${url}/
  Swagger  ${url}/docs
  Health   ${url}/health

Place an order:

  curl ${url}/orders -d item=tea -d quantity=2
`;
}

/** The listeners stay, because Ctrl-C arrives twice: from the terminal and through npm. */
function stopSignal(): Promise<unknown> {
  return new Promise((resolve) => ['SIGINT', 'SIGTERM'].forEach((signal) => process.on(signal, resolve)));
}

function refuse({ message, code, syscall }: NodeJS.ErrnoException): never {
  const advice =
    syscall === 'listen' ? '. Choose another PORT or LISTEN_ADDRESS; PORT=0 picks a free port.' : '';
  console.error(`The sample app did not start: ${message || code}${advice}`);
  process.exit(1);
}

const app = await NestFactory.create<NestExpressApplication>(AppModule, {
  logger: ['fatal', 'error', 'warn'],
  abortOnError: false,
  forceCloseConnections: true,
}).catch(refuse);
serveUi(app);
const config = app.get<ConfigService<Settings, true>>(ConfigService);
await app
  .listen(config.get('PORT', { infer: true }), config.get('LISTEN_ADDRESS', { infer: true }))
  .catch(refuse);

// Not enableShutdownHooks(), which ends the process: scripts/start.ts has servers to stop after this.
const stopped = stopSignal();
console.log(greeting(await app.getUrl(), config));
await stopped;
await app.close();
