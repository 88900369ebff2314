import fc from 'fast-check';
import { Run } from '../../src/idempotency/core/run.js';
import { abandon, finish, openSite, placeOrder, type Instance, type Site } from '../integration/engines.js';
import { seed } from './seed.js';

/** What the model knows of one key. It follows the documented tables, and nothing of the code. */
interface KeyModel {
  payload: number;
  attempts: number;
  /** The turn that may write, whether or not its lease has lapsed. */
  owner?: Turn;
  leased: boolean;
  response?: string;
  isError?: boolean;
  steps: Map<string, string>;
  id: string;
}

/** An attempt that has not ended. Its process may have been paused, and replaced. */
interface Turn {
  attempt: Run;
  inherited: Map<string, string>;
  used: Set<string>;
  stepStarted: boolean;
  lost: boolean;
  threw?: boolean;
}

const action = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.record({ do: fc.constant('ask'), payload: fc.constantFrom(0, 0, 0, 1), on: fc.nat(1) }),
  },
  {
    weight: 4,
    arbitrary: fc.record({
      do: fc.constant('end'),
      turn: fc.nat(2),
      status: fc.constantFrom(200, 404, 408, 429, 500, 503),
      release: fc.constantFrom(false, false, false, true),
    }),
  },
  {
    weight: 3,
    arbitrary: fc.record({
      do: fc.constant('step'),
      turn: fc.nat(2),
      name: fc.constantFrom('a', 'b'),
      how: fc.constantFrom('step', 'transaction', 'throw'),
    }),
  },
  { weight: 3, arbitrary: fc.record({ do: fc.constant('lapse') }) },
  { weight: 2, arbitrary: fc.record({ do: fc.constantFrom('expire', 'free', 'resolve') }) },
);

type Action = typeof action extends fc.Arbitrary<infer Value> ? Value : never;

let runs = 0;

/** Applies each action to the model and to MySQL, and compares what they say. */
class Script {
  private readonly key = `key${runs++}`;
  private model?: KeyModel;
  private readonly turns: Turn[] = [];
  private readonly rows: string[] = [];
  private serial = 0;

  constructor(
    private readonly site: Site,
    private readonly instances: Instance[],
    private readonly resumable: boolean,
  ) {}

  async play(actions: Action[]): Promise<void> {
    for (const next of actions) {
      if (next.do === 'ask') await this.ask(next.payload, this.instances[next.on]!);
      else if (next.do === 'end') await this.end(next.turn, next.status, next.release);
      else if (next.do === 'step') await this.step(next.turn, next.name, next.how);
      else await this.outside(next.do);
    }
    await this.ask(0, this.instances[0]!);
    for (const { attempt } of this.turns) abandon(attempt);
    const rows = (await this.site.orders()).filter((name) => name.startsWith(`${this.key} `));
    expect(rows.sort()).toEqual(this.rows.sort());
  }

  private async ask(payload: number, instance: Instance): Promise<void> {
    const outcome = await instance.ask(this.key, { payload, resumable: this.resumable });
    const answer = this.answerTo(payload);
    if (answer !== undefined) return expect(outcome).toBe(answer);

    expect(outcome).toBeInstanceOf(Run);
    const attempt = outcome as Run;
    const model = (this.model ??= { payload, attempts: 0, leased: true, steps: new Map(), id: attempt.id });
    expect({ id: attempt.id, number: attempt.attempt }).toEqual({ id: model.id, number: ++model.attempts });
    model.leased = true;
    model.owner = {
      attempt,
      inherited: new Map(model.steps),
      used: new Set(),
      stepStarted: false,
      lost: false,
    };
    this.turns.push(model.owner);
  }

  /** Nothing means that the handler runs. */
  private answerTo(payload: number): string | undefined {
    const { model } = this;
    if (!model) return undefined;
    if (model.payload !== payload) return 'idempotency_conflict';
    if (model.response !== undefined) return model.response;
    if (model.leased) return 'request_in_progress';
    return this.resumable ? undefined : 'idempotency_outcome_unknown';
  }

  private async step(index: number, name: string, how: string): Promise<void> {
    const turn = this.turns[index % this.turns.length];
    // What becomes of a caught error is tested with the handlers that catch one.
    if (!turn || turn.used.has(name) || turn.lost || turn.threw) return;
    const value = this.fresh();
    const { attempt } = turn;
    const running =
      how === 'transaction'
        ? attempt.transaction(name, placeOrder(value))
        : attempt.step(name, () => (how === 'throw' ? Promise.reject(new Error()) : value));
    const result = await running.catch((error: { code?: string }) => error.code ?? 'threw');
    turn.stepStarted = true;
    turn.threw = how === 'throw' && !turn.inherited.has(name);
    if (turn.threw) return expect(result).toBe('threw');

    turn.used.add(name);
    if (turn.inherited.has(name)) return expect(result).toBe(turn.inherited.get(name));
    turn.lost = this.model?.owner !== turn;
    expect(result).toBe(turn.lost ? 'idempotency_lease_lost' : value);
    if (turn.lost) return;
    this.model!.steps.set(name, value);
    if (how === 'transaction') this.rows.push(value);
  }

  private async end(index: number, status: number, release: boolean): Promise<void> {
    if (this.turns.length === 0) return;
    const [turn] = this.turns.splice(index % this.turns.length, 1) as [Turn];
    const { attempt, used, stepStarted } = turn;
    const body = this.fresh();
    attempt.onCommit(placeOrder(body));
    if (release) attempt.release();
    const ending = await finish(attempt, body, status);

    const { model } = this;
    const refused = status === 429 || status === 503;
    const frees =
      attempt.attempt === 1 && (release ? used.size === 0 : refused && this.resumable && !stepStarted);
    const failed = release || refused || status === 408 || status >= 500;
    if (model?.owner !== turn) return expect(['store', 'commit']).not.toContain(ending);
    model.owner = undefined;
    model.leased = false;
    if (frees) this.model = undefined;
    else if (!(failed && this.resumable)) Object.assign(model, { response: body, isError: status >= 400 });
    if (!failed && status < 400) this.rows.push(body);
    expect(ending).not.toMatch(/^idempotency/);
  }

  private async outside(event: 'lapse' | 'expire' | 'free' | 'resolve'): Promise<void> {
    const { model, key } = this;
    const { operator } = this.instances[0]!;
    const unfinished = model !== undefined && !model.leased && model.response === undefined;
    if (event === 'lapse') {
      if (!model?.owner) return;
      await this.site.lapse(model.owner.attempt);
      model.leased = false;
    } else if (event === 'expire') {
      if (!model || model.owner) return;
      await this.site.query(
        `UPDATE onceover_keys SET expires_at='2000-01-01' WHERE scope='a' AND idempotency_key=?`,
        [key],
      );
      this.model = undefined;
    } else if (event === 'free') {
      const frees = unfinished || model?.isError === true;
      expect(await operator.free({ scope: 'a', key })).toBe(frees);
      if (frees) this.model = undefined;
    } else {
      expect(await operator.resolve({ scope: 'a', key }, { status: 200, body: 'resolved' })).toBe(unfinished);
      if (unfinished) Object.assign(model, { response: 'resolved', owner: undefined });
    }
  }

  private fresh(): string {
    return `${this.key} ${this.serial++}`;
  }
}

test('keys follow the model through any order of retries, steps, pauses, expiry and operators', async () => {
  const site = await openSite();
  const instances = [await site.direct({ leaseMs: 600_000 }), await site.direct({ leaseMs: 600_000 })];
  // Several keys at once, so that their statements share batches.
  const scripts = fc.array(fc.tuple(fc.boolean(), fc.array(action, { maxLength: 40, size: 'max' })), {
    minLength: 1,
    maxLength: 8,
  });
  await fc.assert(
    fc.asyncProperty(scripts, async (keys) => {
      await Promise.all(
        keys.map(([resumable, actions]) => new Script(site, instances, resumable).play(actions)),
      );
    }),
    { seed, numRuns: 100 },
  );
}, 180_000);
