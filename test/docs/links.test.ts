import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import GithubSlugger from 'github-slugger';
import type { Token } from 'marked';
import { root } from '../package/workspace.js';
import { type Page, pages, readPage } from './manual.js';

const plainText = (token: any): string => token.tokens?.map(plainText).join('') ?? token.text;

function anchorsOf({ tokens }: Page): string[] {
  const slugger = new GithubSlugger();
  return tokens.filter(({ type }) => type === 'heading').map((heading) => slugger.slug(plainText(heading)));
}

function linksOf({ file, tokens }: Page) {
  return tokens
    .flatMap((token: Token) =>
      token.type === 'link' || token.type === 'image' ? [token.href as string] : [],
    )
    .filter((href) => !URL.canParse(href))
    .map((href) => {
      const [path, anchor] = href.split('#').map(decodeURIComponent);
      return { href, anchor, target: path ? join(dirname(file), path) : file };
    });
}

it.each(pages)('$file has no broken link', (page) => {
  const broken = linksOf(page).filter(
    ({ target, anchor }) =>
      !existsSync(join(root, target)) ||
      (anchor && target.endsWith('.md') && !anchorsOf(readPage(target)).includes(anchor)),
  );
  expect(broken.map(({ href }) => href)).toEqual([]);
});

it('reaches every page from another', () => {
  const linked = pages.flatMap((page) =>
    linksOf(page).flatMap(({ target }) => (target === page.file ? [] : [target])),
  );
  const orphans = pages.filter(({ file }) => file !== 'README.md' && !linked.includes(file));
  expect(orphans.map(({ file }) => file)).toEqual([]);
});
