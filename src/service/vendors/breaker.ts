import { circuitBreaker, CircuitState, ConsecutiveBreaker, handleWhenResult } from 'cockatiel';
import type { CircuitBreakerPolicy } from 'cockatiel';
import { unsent, type Answer } from './outcome.js';

/** `half_open`: the cool-down is over, and one trial call decides. */
type BreakerState = 'closed' | 'open' | 'half_open';

/** A circuit breaker that can be asked, before anything is held or sent, whether it would let a call through. */
export class Breaker {
  private readonly policy: CircuitBreakerPolicy;
  private trialAt = 0;

  constructor(failures: number, cooldownMs: number, isFailure: (answer: Answer) => boolean) {
    this.policy = circuitBreaker(
      handleWhenResult((answer) => isFailure(answer as Answer)),
      { breaker: new ConsecutiveBreaker(failures), halfOpenAfter: cooldownMs },
    );
    this.policy.onBreak(() => (this.trialAt = Date.now() + cooldownMs));
  }

  get state(): BreakerState {
    if (this.policy.state === CircuitState.Closed) return 'closed';
    return Date.now() < this.trialAt ? 'open' : 'half_open';
  }

  /** False during a trial: the policy would make callers wait for it, when another route may be free. */
  get admits(): boolean {
    const { state } = this.policy;
    return state === CircuitState.Closed || (state === CircuitState.Open && Date.now() >= this.trialAt);
  }

  /** `call` must not reject, so that a rejection can only be the policy's refusal to start it. */
  run(call: () => Promise<Answer>): Promise<Answer> {
    return this.policy.execute(call).catch(() => unsent('circuit_open'));
  }
}
