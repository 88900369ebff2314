import type { Execution } from '../../../src/index.js';

/** Tells RECORDER_URL that a handler has reached `point`, so that runs are counted outside its process. */
export async function report({ key }: Execution, point: string): Promise<object> {
  const body = JSON.stringify({ key: key.toString(), point });
  return (await fetch(process.env.RECORDER_URL!, { method: 'POST', body })).json() as Promise<object>;
}
