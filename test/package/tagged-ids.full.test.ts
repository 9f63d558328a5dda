import { readFileSync } from 'node:fs';
import ts from 'typescript';
import { compile } from '../docs/compiler.js';

it("refuses one tag's ID for another's, and takes plain strings", () => {
  const { program, sources } = compile([readFileSync(new URL('tagged-ids.ts', import.meta.url), 'utf8')]);
  const problems = ts.getPreEmitDiagnostics(program, sources[0]);
  expect(problems.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, ' '))).toEqual([]);
});
