import { APT, fromConda, fromDebian, install } from '../install.js';

const RECIPES = {
  rabbitmq: fromConda('rabbitmq-server'),
  mosquitto: fromConda('mosquitto'),
  redis: fromConda('redis-server'),
  nats: fromDebian('nats-server'),
  kcat: `command -v kcat || { ${APT} update && ${APT} install --no-remove --no-install-recommends kcat; } && mkdir "$FOLDER" && ln -s "$(command -v kcat)" "$FOLDER"`,
};

/** The folder of a server's programs. The first use installs them. */
export function installed(name: keyof typeof RECIPES): Promise<string> {
  return install(`brokers/${name}`, RECIPES[name], name === 'kcat' ? name : undefined);
}
