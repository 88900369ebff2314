import { Injectable } from '@nestjs/common';
import { AccountsService } from '../../accounts/accounts.service.js';
import { Explainer } from '../explain/explainer.js';
import { STATE_MEANINGS } from '../explain/states.js';
import { TimeLimit } from '../time-limit.js';
import { ReplayCounter } from './replay-counter.js';

/** Well inside the time for which the page waits. */
const SCAN_MS = 4000;

/** What `explain` says of a key or a verification id, and how often its present use was replayed. */
@Injectable()
export class KeySearch {
  constructor(
    private readonly accounts: AccountsService,
    private readonly explainer: Explainer,
    private readonly replays: ReplayCounter,
  ) {}

  async find(typed: string, idOrName?: string) {
    const only = idOrName === undefined ? undefined : await this.accounts.find(idOrName);
    const { matches, ...reach } = await this.explainer.search(typed, only, new TimeLimit(SCAN_MS));
    const replays = await this.replays.of(matches.flatMap(({ record }) => record?.verification_id ?? []));
    return {
      ...reach,
      account: only ? { id: only.id, name: only.name } : null,
      matches: matches.map((match) => ({
        ...match,
        meaning: STATE_MEANINGS[match.state],
        replays: (match.record && replays.get(match.record.verification_id)) ?? null,
      })),
    };
  }
}
