import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';

/** A loopback port that was free a moment ago, for servers that cannot pick their own. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/**
 * A loopback port that refuses connections until the spec ends. Any server may be given a port that is only
 * free, so this one is kept in use as the client's end of a connection.
 */
export async function refusingPort(): Promise<number> {
  const server = createServer((socket) => socket.resume()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const client = connect({
    port: (server.address() as AddressInfo).port,
    host: '127.0.0.1',
    localAddress: '127.0.0.1',
  });
  await once(client, 'connect');
  afterAll(() => {
    client.end();
    return once(server.close(), 'close');
  });
  return client.localPort!;
}
