import { mkdir, readdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { findServer } from '../../src/cli/local-mysql/find-server.js';
import { built, scratchFolder } from '../support/build.js';
import { startProgram } from '../support/program.js';

const COMPILED = built('src/cli/local-mysql/find-server.ts');

describe('finding a MySQL server', () => {
  let machine: string;
  let said: jest.Spied<typeof console.error>;
  const provide = (name: string, script = '') =>
    writeFile(join(machine, 'bin', name), `#!/bin/sh\nPATH=/usr/bin:/bin\n${script}`, { mode: 0o755 });

  beforeEach(async () => {
    machine = scratchFolder('machine');
    await mkdir(join(machine, 'bin'));
    jest.replaceProperty(process, 'env', { PATH: join(machine, 'bin'), XDG_CACHE_HOME: machine });
    said = jest.spyOn(console, 'error').mockImplementation(() => {});
  });
  afterEach(() => void jest.restoreAllMocks());

  it('prefers an installed server to installing one', async () => {
    await provide('mariadbd');
    await provide('micromamba', 'exit 1');
    expect(findServer([])).toBe(join(machine, 'bin/mariadbd'));
    expect(said).not.toHaveBeenCalled();
  });

  it('says so, installs from conda-forge, and does that once', async () => {
    const calls = join(machine, 'calls');
    await provide('conda', `echo "$@" >> '${calls}'; mkdir -p "$5/bin"; touch "$5/bin/mysqld"`);
    const cached = join(machine, 'onceover/mysql/bin/mysqld');

    expect([findServer([]), findServer([])]).toEqual([cached, cached]);
    expect(said.mock.calls).toEqual([[expect.stringContaining('Installing mysql-server')]]);
    expect(await readFile(calls, 'utf8')).toMatch(/^create .* --channel conda-forge mysql-server=8.4\n$/);
  });

  it('does not trust what a failed install left', async () => {
    await provide('micromamba', 'mkdir -p "$5/bin"; touch "$5/bin/mysqld"; exit 1');
    expect(() => findServer([])).toThrow('none could be installed');
    expect(await readdir(join(machine, 'onceover'))).toEqual([]);
  });

  it('gives the one command to run when it cannot install', () => {
    expect(() => findServer([])).toThrow(/Run this, then try again:\n\n {2}(sudo apt-get|brew) install /);
  });

  describe('with apt-get, for a user who is not root', () => {
    /** Its `sudo` only records what it is asked, and leaves a server behind. */
    async function find(answer?: string) {
      await symlink('/usr/bin/env', join(machine, 'bin/env'));
      await provide('apt-get', 'exit 1');
      await provide('sudo', `echo "$@" >> '${machine}/sudo-calls'; touch '${machine}/bin/mariadbd'`);
      await writeFile(
        join(machine, 'find.mjs'),
        `import { findServer } from ${JSON.stringify(COMPILED)};
        process.getuid = () => 1000;
        console.log(findServer([]));`,
      );
      const inTerminal = ['/usr/bin/script', '-qec', `'${process.execPath}' find.mjs`, '/dev/null'];
      const program = startProgram(answer === undefined ? [process.execPath, 'find.mjs'] : inTerminal, {
        cwd: machine,
        env: process.env,
      });
      if (answer !== undefined) await program.waitFor(/sudo apt-get.*\[y\/N\]/);
      program.child.stdin.write(`${answer ?? 'y'}\n`);
      const { code, stdout, stderr } = await program.exited;
      const sudoCalls = await readFile(join(machine, 'sudo-calls'), 'utf8').catch(() => '');
      return { code, said: stdout + stderr, sudoCalls };
    }

    it('uses sudo after a yes', async () => {
      expect(await find('Y')).toMatchObject({
        code: 0,
        sudoCalls: expect.stringMatching(/install .* mariadb-server-core/),
      });
    });

    it.each([
      ['after a no', 'n'],
      ['after Enter alone', ''],
      ['with no terminal', undefined],
    ])('prints the command, and never runs sudo, %s', async (_name, answer) => {
      expect(await find(answer)).toEqual({
        code: 1,
        said: expect.stringContaining('sudo apt-get install'),
        sudoCalls: '',
      });
    });
  });

  it('names a wrong ONCEOVER_MYSQLD', () => {
    process.env.ONCEOVER_MYSQLD = join(machine, 'missing');
    expect(() => findServer([])).toThrow(/ONCEOVER_MYSQLD names .*missing/);
  });
});
