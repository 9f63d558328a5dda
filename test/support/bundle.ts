// Programs that tests start many times. As one file, they load in a fraction of the time that tsx takes.
import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';

/** The packages that stay outside a bundle are found from here. */
const CACHE = join(import.meta.dirname, '../../node_modules/.cache/nestjs-idgen/bundles');
/** CommonJS packages ask for Node's own modules with it. */
const REQUIRE = "const require = (await import('node:module')).createRequire(import.meta.url);";

const keepPaths: Plugin = {
  name: 'keep the paths of import.meta',
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.ts$/ }, async ({ path }) => {
      const meta = JSON.stringify({ url: pathToFileURL(path), filename: path, dirname: dirname(path) });
      return { contents: (await readFile(path, 'utf8')).replaceAll('import.meta', meta), loader: 'ts' };
    }),
};

async function write(program: string): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [program],
    bundle: true,
    write: false,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    banner: { js: REQUIRE },
    // An earlier release that runs in the same process must find the same Nest.
    external: ['@nestjs/*', 'reflect-metadata', 'rxjs', 'pg-native'],
    plugins: [keepPaths],
  });
  const [{ contents }] = outputFiles;
  const file = join(CACHE, `${createHash('sha256').update(contents).digest('hex')}.mjs`);
  // Renamed into place, because another test may be loading the same file.
  const draft = join(CACHE, randomUUID());
  await mkdir(CACHE, { recursive: true });
  await writeFile(draft, contents);
  await rename(draft, file);
  return file;
}

const bundles = new Map<string, Promise<string>>();

/** The path of a file that `node` runs in place of this program. */
export function bundled(program: URL): Promise<string> {
  if (!bundles.has(program.href)) bundles.set(program.href, write(fileURLToPath(program)));
  return bundles.get(program.href)!;
}
