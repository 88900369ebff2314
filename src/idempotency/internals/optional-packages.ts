// Each name is a literal, so that a bundler takes the package in. Each is inside a `try`, so that a
// bundler lets it pass in an app that lacks the package.

type Class = abstract new (...args: never[]) => object;

export interface Microservices extends Record<'RmqRecord' | 'NatsRecord' | 'MqttRecord', Class> {
  RpcException: new (error: object) => Error;
  KafkaRetriableException: Class;
  KafkaParser: Class;
  ServerRMQ: Class;
  RpcContextCreator: Class;
}

export interface GraphqlTypes {
  getObjectTypesMetadata(): { name: string; target: unknown }[];
}

function missing(name: string, cause: unknown): Error {
  return new Error(`A handler has @Idempotent() and needs ${name}, which cannot be loaded`, { cause });
}

export async function loadMicroservices(): Promise<Microservices> {
  try {
    const exported = await import('@nestjs/microservices');
    const { RpcContextCreator } = await import('@nestjs/microservices/context/rpc-context-creator.js');
    return { ...exported, RpcContextCreator };
  } catch (cause) {
    throw missing('@nestjs/microservices', cause);
  }
}

export async function loadGraphqlTypes(): Promise<GraphqlTypes> {
  try {
    return (await import('@nestjs/graphql')).TypeMetadataStorage;
  } catch (cause) {
    throw missing('@nestjs/graphql', cause);
  }
}
