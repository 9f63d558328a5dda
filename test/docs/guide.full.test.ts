import { section } from './guide.js';

it("runs a page's block, with its imports, and gives its values and declarations", async () => {
  const ids = { next: async (tag: string) => `${tag}-1` };
  const { values, declared } = await section('docs/strategies.md', '`counter`').run({ globals: { ids } });
  expect(values).toContain('ticket-1');
  expect(declared.ids).toBe(ids);
});

it('runs no block that names a server which the test did not start', () => {
  const readme = section('README.md', 'nestjs-idgen');
  expect(() => readme.code('ts')).toThrow('The block names redis://127.0.0.1:6379.');
});
