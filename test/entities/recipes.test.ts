import { readFileSync } from 'node:fs';

const read = (path: string) => readFileSync(new URL(path, import.meta.url), 'utf8');

it.each(['drizzle.ts', 'prisma8.js', 'sequelize.ts'])(
  'the manual shows the %s recipe that is tested',
  (name) => {
    expect(read('../../docs/recipes.md')).toContain(read(`recipes/${name}`));
  },
);
