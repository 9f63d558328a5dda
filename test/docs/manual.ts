import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { marked, type Token } from 'marked';
import { root } from '../package/workspace.js';

export interface Page {
  /** From the project's root. */
  file: string;
  text: string;
  /** Every token, nested ones included, in reading order. */
  tokens: Token[];
}

export function readPage(file: string): Page {
  const text = readFileSync(join(root, file), 'utf8');
  const tokens: Token[] = [];
  marked.walkTokens(marked.lexer(text), (token) => void tokens.push(token));
  return { file, text, tokens };
}

const docs = readdirSync(join(root, 'docs'), { recursive: true, encoding: 'utf8' });

export const pages = ['README.md', ...docs.map((name) => `docs/${name}`)]
  .filter((file) => file.endsWith('.md'))
  .map(readPage);
