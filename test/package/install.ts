// One new app, with one end of every peer range: first as a user has it, then with the behaviour tests in it.
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { jest } from '@jest/globals';
import { findProgram } from '../../scripts/servers/index.js';
import { consumerTests, entryTests, type App } from './consumer.js';
import { optionalPeers, requiredPeers, testPackages, versionOf, type End } from './versions.js';
import { COMMAND_TIMEOUT_MS, copyProject, manifest, readJson, root, shell } from './workspace.js';

/** The test files that lean on a peer, or on Node, by the start of their paths. */
const BEHAVIOUR = [
  'contract/',
  'entities/(?!prisma|recipes)',
  'http/',
  'ledger/(module|settings|tls|transactions)',
  'module/',
  'monitoring/',
  'redis/(connect|stored-state|topologies)',
];

/** None of its versions admits Nest 11.0.0, the lowest that is tested. */
const SWAGGER = '@nestjs/swagger';

const BUILT = ['dist', 'lib/redis/lua.generated.ts'];

const README_INSTALL = `npm install ../nestjs-idgen/nestjs-idgen-${manifest.version}.tgz ioredis`;

interface Install {
  end: End;
  node: 'node-lowest' | 'node-lts';
  source: 'tarball' | 'git';
}

/** Makes the checkout ready, and gives the command that installs it. */
async function publish(checkout: string, source: Install['source']): Promise<string> {
  copyProject(checkout);
  if (source === 'tarball') {
    expect(readFileSync(join(root, 'README.md'), 'utf8')).toContain(README_INSTALL);
    symlinkSync(join(root, 'node_modules'), join(checkout, 'node_modules'));
    await shell(checkout, 'npm pack');
    return README_INSTALL;
  }
  const identity = '-c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false';
  await shell(checkout, `git init -q && git add -A && git ${identity} commit -q -m Copy`);
  return `npm install git+${pathToFileURL(checkout)} ioredis`;
}

export function describeInstall({ end, node, source }: Install) {
  jest.setTimeout(COMMAND_TIMEOUT_MS);
  const home = mkdtempSync(join(tmpdir(), 'idgen-package-'));
  const folder = join(home, 'app');
  let PATH: string;
  const app: App = {
    folder,
    format: end === 'lowest' ? 'cjs' : 'esm',
    run: (command, variables, cwd = folder) => shell(cwd, command, { PATH, ...variables }),
  };

  /** npm refuses a peer that our range does not admit. */
  function addPeers(peers: string[]) {
    return `--save-exact ${peers.map((peer) => `"${peer}@${versionOf(peer, end)}"`).join(' ')}`;
  }

  beforeAll(async () => {
    PATH = `${dirname(await findProgram(node))}:${(await shell(home, 'echo "$PATH"')).trim()}`;
    const install = await publish(join(home, 'nestjs-idgen'), source);
    cpSync(join(import.meta.dirname, 'app'), folder, { recursive: true });
    cpSync(join(import.meta.dirname, end), folder, { recursive: true });
    await app.run(`${install.replace(/ ioredis$/, '')} ${addPeers(requiredPeers)}`);
    await app.run('npx tsc');
  });

  // KEEP=1 leaves the app in place, to run one test in it by hand.
  afterAll(() => void (process.env.KEEP ?? rmSync(home, { recursive: true, force: true })));

  describe(`from the ${source}, on ${node}, with the ${end} peers`, () => {
    it('installs no optional peer', () => {
      expect(optionalPeers.filter((peer) => existsSync(join(folder, 'node_modules', peer)))).toEqual([]);
    });

    consumerTests(app);

    describe('and the optional ones', () => {
      beforeAll(async () => {
        await app.run(`npm install ${addPeers(optionalPeers.filter((peer) => peer !== SWAGGER))}`);
        await app.run(`npm install --legacy-peer-deps ${addPeers([SWAGGER])}`);
      });

      entryTests(app);

      it('passes the behaviour tests', async () => {
        const versions = () =>
          Object.keys(manifest.peerDependencies).map(
            (peer) => `${peer} ${readJson(join(folder, 'node_modules', peer, 'package.json')).version}`,
          );
        const peers = versions();
        const tools = Object.entries(testPackages(end)).map(([name, version]) => `"${name}@${version}"`);
        await app.run(`npm install --ignore-scripts --legacy-peer-deps ${tools.join(' ')}`);
        expect(versions()).toEqual(peers);

        // The copy has no node_modules, so it loads the app's.
        const project = join(folder, 'project');
        copyProject(project);
        for (const built of BUILT) cpSync(join(root, built), join(project, built), { recursive: true });
        symlinkSync(join(root, '.servers'), join(project, '.servers'));
        const scripts = { jest: manifest.scripts.jest.replace('node_modules', '../node_modules') };
        writeFileSync(join(project, 'package.json'), JSON.stringify({ ...manifest, scripts }));
        const files = BEHAVIOUR.map((start) => `"/test/${start}"`).join(' ');
        const output = await app.run(
          `npm run -s jest -- --maxWorkers 1 ${files} 2>&1`,
          { NO_COLOR: '1' },
          project,
        );
        const summary = /^Tests: +\d+ passed, \d+ total$/m.exec(output);
        expect(summary).not.toBeNull();
        console.log(`Node ${(await app.run('node -v')).trim()}, ${peers.join(', ')}\n${summary}`);
      });
    });
  });
}
