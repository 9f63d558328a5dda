import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** The folders of lib/, from the top. A folder imports only from those below it. */
const LAYERS = [
  'cli',
  'integrations',
  'nest',
  'memory',
  'core',
  'entities',
  'strategies',
  'timed',
  'counters',
  'generators',
  'pins',
  'ledger',
  'redis',
  'batching',
  'options',
  'id',
  'plumbing',
];

/** The one way up: TypeORM needs no set-up in the app, so the module registers its wiring. */
const ALLOWED = 'integrations/typeorm/wiring';

const PACKAGES = [
  { regex: '^@nestjs/', folders: ['integrations', 'nest'] },
  { regex: '^ioredis$', folders: ['nest', 'redis'] },
];

const layerRules = LAYERS.map((folder, depth) => {
  const above = ['index\\.js', ...LAYERS.slice(0, depth)].join('|');
  const patterns = [
    {
      regex: `^(\\.\\./)+${folder === 'nest' ? `(?!${ALLOWED})` : ''}(${above})(/|$)`,
      message: 'Imports point down only.',
    },
    ...PACKAGES.filter(({ folders }) => !folders.includes(folder)).map(({ regex, folders }) => ({
      regex,
      message: `Only ${folders.join(', ')} may import this.`,
    })),
  ];
  return { files: [`lib/${folder}/**`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
});

export default defineConfig(
  { ignores: ['**/dist/', '.servers/', '**/*.generated.ts'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_' }] } },
  { files: ['sample-app/public/**'], languageOptions: { globals: globals.browser } },
  {
    files: ['{lib,sample-app,scripts,bench}/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-misused-promises': 'error',
    },
  },
  { files: ['test/**'], rules: { '@typescript-eslint/no-explicit-any': 'off' } },
  layerRules,
  ...[
    ['bench', 'test'],
    ['test', 'bench'],
  ].map(([folder, other]) => ({
    files: [`${folder}/**`],
    rules: { 'no-restricted-imports': ['error', { patterns: [{ regex: `^(\\.\\./)+${other}/` }] }] },
  })),
);
