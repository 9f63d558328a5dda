import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** The folders of lib/, from the top. A folder imports only from the rows below its own. */
const LAYERS = [
  ['cli'],
  ['integrations'],
  ['nest'],
  ['runtime'],
  ['options'],
  ['redis', 'sql', 'memory'],
  ['generators'],
  ['id'],
];

const PACKAGES = [
  { regex: '^@nestjs/', folders: ['integrations', 'nest'] },
  { regex: '^ioredis$', folders: ['cli', 'nest', 'options', 'redis'] },
];

const layerRules = LAYERS.flatMap((row, depth) =>
  row.map((folder) => {
    const barred = LAYERS.slice(0, depth + 1)
      .flat()
      .filter((other) => other !== folder);
    const patterns = [
      {
        regex: `^(\\.\\./)+(${['index\\.js', ...barred].join('|')})(/|$)`,
        message: 'Imports point down only.',
      },
      ...PACKAGES.filter(({ folders }) => !folders.includes(folder)).map(({ regex, folders }) => ({
        regex,
        message: `Only ${folders.join(', ')} may import this.`,
      })),
    ];
    return { files: [`lib/${folder}/**`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
  }),
);

export default defineConfig(
  { ignores: ['**/dist/', '.servers/', '**/*.generated.ts'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: globals.node } },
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
);
