// Embeds lua/ as a TypeScript module, then compiles lib/ twice: no single module format loads in every app's Jest.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';

const root = join(import.meta.dirname, '..');
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
/** Holds the hash of the sources that dist/ was built from. */
const STAMP = join(root, '.built');
const SETTINGS = ['package-lock.json', 'tsconfig.json', 'scripts/tsconfig.build.json', 'scripts/build.ts'];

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
    compile('esm', 'module', []),
    compile('cjs', 'commonjs', ['--module', 'commonjs', '--moduleResolution', 'bundler']).then(
      unwrapRequires,
    ),
  ]);
  await writeFile(STAMP, hash);
}
