import { execFile } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'onceover', 'brokers');

const APT = `${process.getuid?.() === 0 ? '' : 'sudo --non-interactive'} env DEBIAN_FRONTEND=noninteractive apt-get -qq`;

const conda = (name: string) =>
  `micromamba create --yes --quiet --prefix "$FOLDER" --override-channels --channel conda-forge ${name}`;

const RECIPES = {
  rabbitmq: conda('rabbitmq-server'),
  mosquitto: conda('mosquitto'),
  redis: conda('redis-server'),
  // Only unpacked, since installing it would start a service on every interface.
  nats: `${APT} update && mkdir "$FOLDER" && cd "$FOLDER" && apt-get -qq download nats-server && dpkg -x *.deb .`,
  kcat: `command -v kcat || { ${APT} update && ${APT} install --no-remove --no-install-recommends kcat; } && mkdir "$FOLDER" && ln -s "$(command -v kcat)" "$FOLDER"`,
};

/** The folder of a server's programs. The first use installs them, under a lock that test workers share. */
export async function installed(name: keyof typeof RECIPES): Promise<string> {
  const folder = join(cache, name);
  const isWhole = name === 'kcat' ? join(folder, 'kcat') : join(folder, '.whole');
  if (existsSync(isWhole)) return folder;
  mkdirSync(cache, { recursive: true });
  const script = `[ -e "${isWhole}" ] || { rm -rf "$FOLDER" && { ${RECIPES[name]}; } && touch "$FOLDER/.whole"; }`;
  await promisify(execFile)('flock', [cache, 'sh', '-c', script], {
    env: { ...process.env, FOLDER: folder },
  });
  return folder;
}
