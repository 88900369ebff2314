interface Emitter {
  count?: number;
}

/**
 * How many listeners of each signal belong to copies of `signal-exit`, versions 4 and 3. They do not handle
 * a signal: they kill the process once no other listener is left.
 */
export function signalExitListeners(): number {
  const emitters = [
    Reflect.get(globalThis, Symbol.for('signal-exit emitter')),
    Reflect.get(process, '__signal_exit_emitter__'),
  ] as (Emitter | undefined)[];
  return emitters.reduce((sum, emitter) => sum + (emitter?.count ?? 0), 0);
}
