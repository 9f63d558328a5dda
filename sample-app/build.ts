// Compiles the app into sample-app/dist with swc: Nest needs decorator metadata, which tsx does not emit.
import { mkdir, readdir, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { transformFile } from '@swc/core';

const folder = import.meta.dirname;
const sources = (await readdir(folder, { recursive: true })).filter((file) => file.endsWith('.ts'));

for (const source of sources) {
  const { code } = await transformFile(join(folder, source), {
    jsc: {
      target: 'es2022',
      parser: { syntax: 'typescript', decorators: true },
      transform: { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields: false },
    },
  });
  const target = join(folder, 'dist', source.replace(/\.ts$/, '.js'));
  await mkdir(dirname(target), { recursive: true });
  // Renamed into place, so that a copy starting at this moment never loads half a file.
  await writeFile(`${target}.${process.pid}`, code);
  await rename(`${target}.${process.pid}`, target);
}
