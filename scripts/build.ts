// Embeds lua/ as a TypeScript module, then compiles lib/ twice: no single module format loads in every app's Jest.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { basename, isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { rollup } from 'rollup';

const root = join(import.meta.dirname, '..');
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
/** Holds the hash of the sources that dist/ was built from. */
const STAMP = join(root, '.built');
const SETTINGS = ['package-lock.json', 'tsconfig.json', 'scripts/tsconfig.build.json', 'scripts/build.ts'];
/** Those of `exports` and `bin` in package.json. */
const ENTRY_POINT = /^lib.(index|cli.main|(?:core|memory|ledger.\w+|integrations.[\w-]+).index)\.ts$/;

async function filesIn(folder: string, ending: string): Promise<string[]> {
  const files = await readdir(join(root, folder), { recursive: true });
  return files.filter((file) => file.endsWith(ending)).map((file) => join(folder, file));
}

async function hashSources(): Promise<string> {
  const hash = createHash('sha256');
  for (const file of [...SETTINGS, ...(await filesIn('lib', '.ts'))]) {
    hash.update(file).update(await readFile(join(root, file)));
  }
  return hash.digest('hex');
}

async function embedLua(): Promise<void> {
  const lua: Record<string, string> = {};
  for (const file of await readdir(join(root, 'lua'))) {
    lua[basename(file, '.lua')] = await readFile(join(root, 'lua', file), 'utf8');
  }
  const source = `// Built from lua/ by scripts/build.ts.\nexport const LUA = ${JSON.stringify(lua, null, 2)};\n`;
  // Tests may be reading it, while another command builds.
  const file = join(root, 'lib/redis/lua.generated.ts');
  if (!existsSync(file) || (await readFile(file, 'utf8')) !== source) await writeFile(file, source);
}

async function compile(folder: string, type: string, flags: string[]): Promise<void> {
  const outDir = join(root, 'dist', folder);
  await mkdir(outDir, { recursive: true });
  await writeFile(join(outDir, 'package.json'), `${JSON.stringify({ type })}\n`);
  const project = join(root, 'scripts/tsconfig.build.json');
  await promisify(execFile)(process.execPath, [tsc, '--project', project, '--outDir', outDir, ...flags]);
}

/** Node takes longer to find and link many small modules than to run them. So each entry point loads a few large ones. */
async function joinModules(): Promise<void> {
  const dir = join(root, 'dist/esm');
  const entries = (await filesIn('lib', '.ts')).flatMap((file) => ENTRY_POINT.exec(file)?.[1] ?? []);
  const bundle = await rollup({
    input: Object.fromEntries(entries.map((entry) => [entry, join(dir, `${entry}.js`)])),
    external: (name) => !name.startsWith('.') && !isAbsolute(name),
    treeshake: false,
    // The compiler's helpers read `this` at the top level.
    context: '(void 0)',
  });
  for (const file of await filesIn('dist/esm', '.js')) await rm(join(root, file));
  await bundle.write({
    dir,
    chunkFileNames: 'shared/[name].js',
    minifyInternalExports: false,
    hoistTransitiveImports: false,
  });
}

/** A bundler passes over a missing optional peer only if its `require` stands directly in a `try`. tsc wraps it in a function. */
async function unwrapRequires(): Promise<void> {
  const wrapped = /Promise\.resolve\(\)\.then\(\(\) => (__importStar\(require\('[^.][^']*'\)\))\)/g;
  for (const file of await filesIn('dist/cjs', '.js')) {
    const source = await readFile(join(root, file), 'utf8');
    await writeFile(join(root, file), source.replace(wrapped, 'Promise.resolve($1)'));
  }
}

if (process.argv.includes('--clean')) await rm(join(root, 'dist'), { recursive: true, force: true });
await embedLua();
const hash = await hashSources();
const builtFrom = existsSync(join(root, 'dist')) && existsSync(STAMP) && (await readFile(STAMP, 'utf8'));
if (builtFrom !== hash) {
  await rm(STAMP, { force: true });
  await Promise.all([
    compile('esm', 'module', []).then(joinModules),
    compile('cjs', 'commonjs', ['--module', 'commonjs', '--moduleResolution', 'bundler']).then(
      unwrapRequires,
    ),
  ]);
  await writeFile(STAMP, hash);
}
