/** The methods by which the contexts of Nest's transports give a message's headers and destination. */
export interface MessageContext {
  getMessage?(): { headers?: object; properties?: { headers?: object } } | undefined;
  getHeaders?(): { keys?(): string[]; get(name: string): unknown } | undefined;
  getPacket?(): { properties?: { userProperties?: object } } | undefined;
  getMap?(): object;
  getPattern?(): unknown;
  getSubject?(): unknown;
  getTopic?(): unknown;
  getChannel?(): unknown;
}

const HEADER = 'idempotency-key';

/** The data's `idempotencyKey`, or else the header of Kafka, RabbitMQ, NATS, MQTT or gRPC. */
export function keyOfMessage(data: unknown, context: MessageContext | undefined): unknown {
  const stated = (data as { idempotencyKey?: unknown } | null | undefined)?.idempotencyKey;
  if (stated !== undefined && stated !== null) return stated;

  const nats = context?.getHeaders?.();
  const message = context?.getMessage?.();
  const headers = nats?.keys
    ? Object.fromEntries(nats.keys().map((name) => [name, nats.get(name)]))
    : (message?.headers ??
      message?.properties?.headers ??
      context?.getPacket?.()?.properties?.userProperties ??
      context?.getMap?.());
  return Object.entries(headers ?? {}).find(([name]) => name.toLowerCase() === HEADER)?.[1];
}

/** Where the message was sent, which for a pattern with wildcards is part of its meaning. */
export function destinationOf(context: MessageContext | undefined): unknown {
  return (
    context?.getSubject?.() ?? context?.getTopic?.() ?? context?.getPattern?.() ?? context?.getChannel?.()
  );
}
