import { readFile, writeFile } from 'node:fs/promises';

/** Replaces what stands between `<!-- name -->` and `<!-- /name -->` in a page of the manual. */
export async function writeSection(file: string, name: string, blocks: string[]): Promise<void> {
  const path = new URL(`../docs/${file}`, import.meta.url);
  const [open, close] = [`<!-- ${name} -->`, `<!-- /${name} -->`];
  const page = await readFile(path, 'utf8');
  const [start, end] = [page.indexOf(open), page.indexOf(close)];
  if (start < 0 || end < start) throw new Error(`docs/${file} lacks ${open} and ${close}.`);
  await writeFile(path, [page.slice(0, start) + open, ...blocks, page.slice(end)].join('\n\n'));
}
