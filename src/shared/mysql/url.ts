import { readFileSync } from 'node:fs';
import { connect, isIP, type Socket } from 'node:net';
import type { MysqlOptions } from './sibling.js';

const PARAMETERS = ['socketPath', 'ssl', 'sslCa', 'allowPublicKeyRetrieval'];
/** TypeORM 0.3 would otherwise load the package `mysql`, where an app has that too. */
const MYSQL2 = { connectorPackage: 'mysql2' };
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/**
 * Reads `mysql://user:password@host:port/database`. `?socketPath=` names a Unix socket. `?ssl=true` demands
 * TLS with a certificate that is valid for the host, and `?sslCa=FILE` also names who must have signed it.
 * Without TLS, MySQL 8 wants its public key fetched to send a password. That is safe on loopback, and
 * elsewhere takes `?allowPublicKeyRetrieval=true`.
 * Errors never quote the URL, which holds a password.
 */
export function connectionOptions(text: string): MysqlOptions {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== 'mysql:' && url?.protocol !== 'mariadb:') {
    throw new Error(
      'must look like mysql://user:password@host:3306/database, with the password percent-encoded',
    );
  }
  const database = decodeURIComponent(url.pathname.slice(1));
  if (!database) throw new Error('must end with the name of a database');

  const { searchParams } = url;
  const unknown = [...searchParams.keys()].find((name) => !PARAMETERS.includes(name));
  if (unknown) throw new Error(`has the unknown parameter "${unknown}"; it takes ${PARAMETERS.join(', ')}`);
  const ssl = searchParams.get('ssl') ?? 'false';
  if (ssl !== 'true' && ssl !== 'false') throw new Error('takes ssl=true or ssl=false');
  const caFile = searchParams.get('sslCa');
  const secure = ssl === 'true' || Boolean(caFile);
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const port = Number(url.port || 3306);
  const socketPath = searchParams.get('socketPath') ?? undefined;

  return {
    type: 'mysql',
    ...MYSQL2,
    host,
    port,
    username: decodeURIComponent(url.username),
    password: decodeURIComponent(url.password),
    database,
    socketPath,
    ssl: secure
      ? {
          ca: caFile ? readFileSync(caFile, 'utf8') : undefined,
          rejectUnauthorized: true,
          verifyIdentity: true,
        }
      : undefined,
    charset: 'utf8mb4',
    timezone: 'Z',
    extra: {
      ...(secure && !socketPath && isIP(host) > 0 && { stream: () => connectByAddress(host, port) }),
      allowPublicKeyRetrieval:
        LOOPBACK.test(url.hostname) || searchParams.get('allowPublicKeyRetrieval') === 'true',
    },
  };
}

/**
 * mysql2 does not tell TLS an IP address, so Node would check the certificate against "localhost" and
 * accept one made for that name from any server. Node takes the name to check from the socket's `_host`.
 */
function connectByAddress(host: string, port: number): Socket {
  return Object.assign(connect({ host, port, noDelay: true, keepAlive: true }), { _host: host });
}
