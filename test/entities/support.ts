import { Test } from '@nestjs/testing';
import { IdGenModule, IdGenService } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';

export const ID = expect.stringMatching(/^\d{19}$/);

export const generators = {
  event: { strategy: 'snowflake' },
  random: { strategy: 'uuid', version: 4 },
  ticket: { strategy: 'counter' },
  invoice: { strategy: 'serial', pattern: 'INV-{scope}-{seq:3}', timeZone: 'UTC' },
} as const;

export function idGenModule(options: object = {}) {
  const store = 'redis' in options ? {} : { store: memoryStore() };
  return IdGenModule.forRoot({ ...store, generators, ...options } as any);
}

export async function boot(...imports: any[]) {
  const app = await Test.createTestingModule({ imports }).compile();
  app.useLogger(false);
  await app.init();
  return { app, ids: app.get(IdGenService) };
}

export const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

export const failure = (code: string, message: RegExp) => ({ code, message: expect.stringMatching(message) });
