// Embeds lua/ as a TypeScript module, then compiles lib/ twice: no single module format loads in every app's Jest.
import { execFile } from 'node:child_process';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';

const root = join(import.meta.dirname, '..');
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');

async function embedLua(): Promise<void> {
  const lua: Record<string, string> = {};
  for (const file of await readdir(join(root, 'lua'))) {
    lua[basename(file, '.lua')] = await readFile(join(root, 'lua', file), 'utf8');
  }
  const source = `// Built from lua/ by scripts/build.ts.\nexport const LUA = ${JSON.stringify(lua, null, 2)};\n`;
  await writeFile(join(root, 'lib/redis/lua.generated.ts'), source);
}

async function compile(folder: string, type: string, flags: string[]): Promise<void> {
  const outDir = join(root, 'dist', folder);
  await mkdir(outDir, { recursive: true });
  await writeFile(join(outDir, 'package.json'), `${JSON.stringify({ type })}\n`);
  const project = join(root, 'scripts/tsconfig.build.json');
  await promisify(execFile)(process.execPath, [tsc, '--project', project, '--outDir', outDir, ...flags]);
}

if (process.argv.includes('--clean')) await rm(join(root, 'dist'), { recursive: true, force: true });
await embedLua();
await Promise.all([
  compile('esm', 'module', []),
  compile('cjs', 'commonjs', ['--module', 'commonjs', '--moduleResolution', 'bundler']),
]);
