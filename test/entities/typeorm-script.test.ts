import { jest } from '@jest/globals';

it('serves a script that has no Nest', async () => {
  for (const name of ['@nestjs/common', '@nestjs/core']) {
    jest.unstable_mockModule(name, () => {
      throw new Error(`${name} was loaded`);
    });
  }
  const { createIdGen, GeneratedId } = await import('nestjs-idgen/core');
  const { memoryStore } = await import('nestjs-idgen/memory');
  const { fillGeneratedIds } = await import('nestjs-idgen/typeorm');
  const { DataSource, Entity, PrimaryColumn } = await import('typeorm');
  await expect(import('nestjs-idgen')).rejects.toThrow(/was loaded/);

  @Entity()
  class Seed {
    @PrimaryColumn() @GeneratedId() id: string;
  }
  const opening = createIdGen({ store: memoryStore() });
  const db = new DataSource({ type: 'sqljs', entities: [Seed], synchronize: true });
  expect(() => fillGeneratedIds(db, opening as any)).toThrow(/awaited result of createIdGen/);
  const ids = await opening;
  await fillGeneratedIds(db, ids).initialize();
  expect((await db.manager.save(new Seed())).id).toMatch(/^\d{19}$/);
  await Promise.all([db.destroy(), ids.close()]);
});
