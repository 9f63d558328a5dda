import { jest } from '@jest/globals';
import ts from 'typescript';
import { entries } from '../package/workspace.js';
import { compile } from './compiler.js';
import { pages, readPage } from './manual.js';

jest.setTimeout(300_000);

const { program, sources } = compile(entries.map((entry) => `export * from '${entry}';`));
const checker = program.getTypeChecker();
const exportsOf = (entry: string) =>
  checker.getExportsOfModule(checker.getSymbolAtLocation(sources[entries.indexOf(entry)])!);

function declaredType(name: string): ts.Type {
  const symbol = exportsOf('nestjs-idgen').find((candidate) => candidate.name === name)!;
  return checker.getDeclaredTypeOfSymbol(checker.getAliasedSymbol(symbol));
}

function expectNamed(names: string[], text: string) {
  const words = new Set(text.match(/\w+/g));
  expect(names.length).toBeGreaterThan(0);
  expect(names.filter((name) => !words.has(name))).toEqual([]);
}

const manual = pages.map(({ text }) => text).join('\n');

it.each(entries)('names every export of %s', (entry) => {
  expectNamed(
    exportsOf(entry).map(({ name }) => name),
    manual,
  );
});

it('explains every error code', () => {
  const code = checker.getTypeOfSymbol(declaredType('IdGenError').getProperty('code')!) as ts.UnionType;
  expectNamed(
    code.types.map((type) => (type as ts.StringLiteralType).value),
    readPage('docs/errors.md').text,
  );
});
