import { createIdGen } from 'nestjs-idgen/core';
import { memoryStore } from 'nestjs-idgen/memory';

export const KEY = '0123456789abcdef0123456789abcdef';
export const NEW_KEY = 'fedcba9876543210fedcba9876543210';

const opened: { close(): Promise<void> }[] = [];
afterAll(() => Promise.all(opened.map((ids) => ids.close())));

export async function boot(generators: object, options: object = {}) {
  const ids = await createIdGen({ store: memoryStore(), generators, ...options } as any);
  opened.push(ids);
  return ids;
}

export const failure = (code: string, message = /./) =>
  expect.objectContaining({ code, message: expect.stringMatching(message) });
