import { join } from 'node:path';
import ts from 'typescript';
import { root } from '../package/workspace.js';

/** Those of a strict Nest app. From inside the project, `nestjs-idgen` resolves to the build through `exports`. */
const OPTIONS: ts.CompilerOptions = {
  target: ts.ScriptTarget.ES2023,
  lib: ['lib.es2023.d.ts'],
  module: ts.ModuleKind.NodeNext,
  moduleDetection: ts.ModuleDetectionKind.Force,
  types: ['node'],
  strict: true,
  strictPropertyInitialization: false,
  isolatedModules: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
  skipLibCheck: true,
  noEmit: true,
};

/** Each program needs the same declarations, and to read them takes most of its time. */
const declarations = new Map<string, ts.SourceFile | undefined>();

/** Compiles texts as if they were files in the project's root. */
export function compile(texts: string[]) {
  const files = new Map(texts.map((text, i) => [join(root, `example-${i}.ts`), text]));
  const host = ts.createCompilerHost(OPTIONS);
  host.getCurrentDirectory = () => root;
  host.readFile = (name) => files.get(name) ?? ts.sys.readFile(name);
  const { getSourceFile } = host;
  host.getSourceFile = (name, ...rest) => {
    if (files.has(name)) return getSourceFile(name, ...rest);
    if (!declarations.has(name)) declarations.set(name, getSourceFile(name, ...rest));
    return declarations.get(name);
  };
  const program = ts.createProgram([...files.keys()], OPTIONS, host);
  return { program, sources: [...files.keys()].map((name) => program.getSourceFile(name)!) };
}
