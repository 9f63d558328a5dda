// Runs the code blocks of a page of the manual, so that a test proves what the reader will copy.
import { join } from 'node:path';
import type { Tokens } from 'marked';
import ts from 'typescript';
import { manifest, root, shell } from '../package/workspace.js';
import { readPage } from './manual.js';

export interface Setting {
  /** What the block finds in `process.env`, or as `$NAME` in a shell. */
  env?: Record<string, string>;
  /** Text of the page, and what stands in for it: `{ 'redis://old.internal': redis.url }`. */
  replace?: Record<string, string>;
  /** Names that a `ts` block uses without declaring them, such as `ids`. */
  globals?: Record<string, unknown>;
}

export interface Outcome {
  /** The value of each statement that is a bare expression, such as `await ids.next()` or `IdGenModule.forRoot()`. */
  values: any[];
  /** The block's top-level constants, functions and classes, by name. */
  declared: Record<string, any>;
}

const AsyncFunction = (async () => {}).constructor as FunctionConstructor;

function replaced(code: string, { replace = {} }: Setting): string {
  const pairs = Object.entries(replace);
  const rest = pairs.reduce((text, [from]) => text.replaceAll(from, ''), code);
  const stray = /\b(rediss?|postgres(ql)?|mysql|mariadb|mongodb):\/\/[^\s'"]*/.exec(rest);
  if (stray) throw new Error(`The block names ${stray[0]}. Replace it with a server of the test.`);
  return pairs.reduce((text, [from, to]) => text.replaceAll(from, to), code);
}

/** Rewrites each top-level `expression;` as `values$.push(expression);`. */
function collectingValues(code: string): string {
  const { statements } = ts.createSourceFile('block.ts', code, ts.ScriptTarget.Latest, true);
  return statements
    .map((node) =>
      ts.isExpressionStatement(node) ? `values$.push(${node.expression.getText()});` : node.getText(),
    )
    .join('\n');
}

async function runTypeScript(code: string, { env = {}, globals = {} }: Setting): Promise<Outcome> {
  const { outputText } = ts.transpileModule(collectingValues(code), {
    compilerOptions: {
      target: ts.ScriptTarget.ES2022,
      module: ts.ModuleKind.CommonJS,
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
      useDefineForClassFields: false,
    },
  });
  const modules: Record<string, unknown> = {};
  for (const [, name] of outputText.matchAll(/\brequire\("(.+?)"\)/g)) {
    modules[name] = { __esModule: true, ...(await import(name)) };
  }
  const [values, exports]: [unknown[], Record<string, unknown>] = [[], {}];
  const require = (name: string) => modules[name];
  const scope = { ...globals, values$: values, exports, require, process: { env } };
  const body = new AsyncFunction(...Object.keys(scope), `${outputText}\nreturn (name$) => eval(name$);`);
  const lookUp = await body(...Object.values(scope));
  return {
    values,
    declared: new Proxy(exports, { get: (_, name: string) => exports[name] ?? lookUp(name) }),
  };
}

/** The part of a page from a heading to the next one. `at` picks among its blocks of one language. */
export function section(file: string, heading: string) {
  const { tokens } = readPage(file);
  const start = tokens.findIndex((token) => token.type === 'heading' && token.text === heading);
  if (start < 0) throw new Error(`${file} has no heading "${heading}".`);
  const end = tokens.findIndex((token, at) => at > start && token.type === 'heading');
  const blocks = tokens
    .slice(start, end < 0 ? undefined : end)
    .filter((token): token is Tokens.Code => token.type === 'code');

  function code(language: string, at = 0, setting: Setting = {}): string {
    const block = blocks.filter(({ lang }) => lang === language)[at];
    if (!block) throw new Error(`"${heading}" in ${file} has no ${language} block ${at}.`);
    return replaced(block.text, setting);
  }

  return {
    code,
    /** Runs a `ts` block in this process. */
    run: (setting: Setting = {}, at = 0) => runTypeScript(code('ts', at, setting), setting),
    /** Runs an `sh` block, with the built command for `npx idgen`, and gives its output. */
    shell(setting: Setting & { cwd?: string } = {}, at = 0) {
      const idgen = `'${process.execPath}' '${join(root, manifest.bin.idgen)}'`;
      const script = code('sh', at, setting).replaceAll('npx idgen', idgen);
      return shell(setting.cwd ?? root, `set -e\n${script}`, { REDIS_URL: '', ...setting.env });
    },
  };
}
