import { join } from 'node:path';

const shared = {
  rootDir: join(import.meta.dirname, '..'),
  roots: ['<rootDir>/test'],
  testEnvironment: '<rootDir>/test/support/environment.js',
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: {
    '^nestjs-idgen$': '<rootDir>/lib/index.ts',
    '^nestjs-idgen/core$': '<rootDir>/lib/core/index.ts',
    '^nestjs-idgen/memory$': '<rootDir>/lib/memory/index.ts',
    '^nestjs-idgen/(sql|mongo)$': '<rootDir>/lib/ledger/$1/index.ts',
    '^nestjs-idgen/(.+)$': '<rootDir>/lib/integrations/$1/index.ts',
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
  transform: {
    '\\.ts$': [
      '@swc/jest',
      {
        jsc: {
          target: 'es2022',
          parser: { syntax: 'typescript', decorators: true },
          transform: { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields: false },
        },
      },
    ],
  },
};

export default {
  rootDir: shared.rootDir,
  // It ends a test that hangs, and must not end one that a busy machine slows.
  testTimeout: 240_000,
  testSequencer: '<rootDir>/test/support/sequencer.js',
  // Most tests wait for servers more than they compute.
  maxWorkers: 6,
  workerIdleMemoryLimit: '1GB',
  // A worker with a large heap takes longer to end than Jest's half second, and Jest would call that a leak.
  workerGracefulExitTimeout: 10_000,
  projects: [
    { ...shared, displayName: 'quick', testRegex: '(?<!\\.full|\\.peers)\\.test\\.ts$' },
    { ...shared, displayName: 'full', testRegex: '\\.full\\.test\\.ts$' },
    { ...shared, displayName: 'peers', testRegex: '\\.peers\\.test\\.ts$' },
  ],
};
