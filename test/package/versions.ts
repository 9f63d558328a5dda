import { join } from 'node:path';
import { manifest, readJson, root } from './workspace.js';

export type End = 'lowest' | 'highest';

export const optionalPeers = Object.keys(manifest.peerDependenciesMeta);
export const requiredPeers = Object.keys(manifest.peerDependencies).filter(
  (name) => !optionalPeers.includes(name),
);

/** The first version that a peer's range admits, or the last part of the range, of which npm takes the newest. */
export function versionOf(peer: string, end: End): string {
  const parts = manifest.peerDependencies[peer].split(' || ');
  return end === 'lowest' ? parts[0].slice(1) : parts.at(-1);
}

/** Development packages that no behaviour test loads. */
const UNUSED =
  /eslint|^@types\/|^(@arethetypeswrong\/cli|globals|playwright-core|prettier|publint|typescript)$/;

/** The other packages that the behaviour tests load, in versions that go with that end of the peers. */
export function testPackages(end: End): Record<string, string> {
  const { packages } = readJson(join(root, 'package-lock.json'));
  function pick(name: string) {
    if (name.startsWith('@mikro-orm/')) return versionOf('@mikro-orm/core', end);
    if (end === 'lowest' && name.startsWith('@nestjs/')) return FOR_NEST_11[name] ?? '11';
    return packages[`node_modules/${name}`].version;
  }
  const names = Object.keys(manifest.devDependencies).filter(
    (name) => !UNUSED.test(name) && !(name in manifest.peerDependencies),
  );
  // MikroORM 7 keeps its decorators in a package of their own, and does not bring dataloader.
  if (end === 'highest') names.push('@mikro-orm/decorators', 'dataloader');
  // TypeORM's tests borrow Mongoose's driver, which npm does not always put where they can load it.
  return {
    ...Object.fromEntries(names.map((name) => [name, pick(name)])),
    mongodb: end === 'lowest' ? '5' : '7',
  };
}

const FOR_NEST_11: Record<string, string> = {
  '@nestjs/apollo': '13',
  '@nestjs/config': '4',
  '@nestjs/graphql': '13',
  '@nestjs/platform-express': versionOf('@nestjs/core', 'lowest'),
  '@nestjs/platform-fastify': versionOf('@nestjs/core', 'lowest'),
  '@nestjs/testing': versionOf('@nestjs/core', 'lowest'),
};
