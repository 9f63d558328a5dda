import { readFile, writeFile } from 'node:fs/promises';

const PAGE = new URL('../docs/benchmarks.md', import.meta.url);

/** Replaces what stands between `<!-- name -->` and `<!-- /name -->` in the manual's page. */
export async function writeSection(name: string, blocks: string[]): Promise<void> {
  const [open, close] = [`<!-- ${name} -->`, `<!-- /${name} -->`];
  const page = await readFile(PAGE, 'utf8');
  const [start, end] = [page.indexOf(open), page.indexOf(close)];
  if (start < 0 || end < start) throw new Error(`docs/benchmarks.md lacks ${open} and ${close}.`);
  await writeFile(PAGE, [page.slice(0, start) + open, ...blocks, page.slice(end)].join('\n\n'));
}
