import { keyHeaderIn, Message } from './message.js';

export interface MqttContext {
  getPacket(): { properties?: { userProperties?: object } } | undefined;
}

/** MQTT 5's user properties are its headers. */
export class MqttMessage extends Message<MqttContext> {
  protected override keyHeader(): unknown {
    return keyHeaderIn(this.context.getPacket()?.properties?.userProperties);
  }
}
