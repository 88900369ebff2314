import { hostname } from 'node:os';

/** Who runs this command, for the operator log. */
export function commandActor(): string {
  const { SUDO_USER, USER, USERNAME } = process.env;
  return `command by ${SUDO_USER ?? USER ?? USERNAME ?? `uid ${process.getuid?.()}`}@${hostname()}`;
}
