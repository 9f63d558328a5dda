import { exec, execFileSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';

export const root = join(import.meta.dirname, '../..');
export const manifest = readJson(join(root, 'package.json'));

const integrations = readdirSync(join(root, 'lib/integrations')).filter((name) =>
  existsSync(join(root, 'lib/integrations', name, 'index.ts')),
);

/** What an app can import: `nestjs-idgen`, `nestjs-idgen/memory`, ... */
export const entries = Object.keys(manifest.exports)
  .filter((subpath) => subpath !== './package.json')
  .flatMap((subpath) => (subpath === './*' ? integrations.map((name) => `./${name}`) : subpath))
  .map((subpath) => manifest.name + subpath.slice(1));

export const COMMAND_TIMEOUT_MS = 1_800_000;

export function readJson(file: string) {
  return JSON.parse(readFileSync(file, 'utf8'));
}

/** The project's files as they are now, committed or not, without what git ignores. */
export function projectFiles(): string[] {
  const list = execFileSync('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
    cwd: root,
    encoding: 'utf8',
  });
  return list.split('\0').filter((file) => file && existsSync(join(root, file)));
}

export function copyProject(target: string): void {
  for (const file of projectFiles()) cpSync(join(root, file), join(target, file));
}

/** Runs a command line as a user's shell would: nothing of this checkout is on its paths. */
export async function shell(
  cwd: string,
  command: string,
  variables: Record<string, string> = {},
  timeoutMs = COMMAND_TIMEOUT_MS,
): Promise<string> {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(NODE_(ENV|PATH|OPTIONS)|JEST_.*|npm_config_(loglevel|(local_)?prefix))$/.test(name),
  );
  const path = process.env.PATH!.split(':').filter((folder) => !folder.includes('node_modules'));
  const env = {
    ...Object.fromEntries(inherited),
    PATH: path.join(':'),
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
    ...variables,
  };
  try {
    return (await promisify(exec)(command, { cwd, env, timeout: timeoutMs })).stdout;
  } catch (error: any) {
    const outcome = error.killed ? 'did not end' : `exited with ${error.code}`;
    throw new Error(`\`${command}\` ${outcome} in ${cwd}:\n${error.stdout}${error.stderr}`, { cause: error });
  }
}
