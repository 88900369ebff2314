import type { Command } from 'commander';
import type { ApiKey } from '../../service/accounts/api-key.entity.js';
import type { IssuedKey } from '../../service/accounts/api-keys.service.js';
import { DAY_MS } from '../../shared/time.js';
import { ACCOUNT, subcommand, wholeNumber } from '../arguments.js';
import { operate } from '../operate.js';
import { print, table, type OutputOptions } from '../output.js';

const MAX_GRACE_S = (30 * DAY_MS) / 1000;
const KEY = ['<key>', 'its id from "key list", or the API key itself'] as const;

export function registerKey(program: Command): void {
  const key = program.command('key').description('Issue, list, rotate and revoke API keys');

  subcommand(key, 'issue', 'Give an account one more API key')
    .argument(...ACCOUNT)
    .action(async (name: string, options: OutputOptions) => {
      const issued = await operate(async ({ accounts, apiKeys }) =>
        apiKeys.issue((await accounts.find(name)).id),
      );
      print(options, { ...viewOf(issued), api_key: issued.apiKey }, () => [describeIssued(issued)]);
    });

  subcommand(key, 'list', "List an account's API keys")
    .argument(...ACCOUNT)
    .action(async (name: string, options: OutputOptions) => {
      const keys = await operate(async ({ accounts, apiKeys }) =>
        apiKeys.list((await accounts.find(name)).id),
      );
      print(options, { keys: keys.map(viewOf) }, () => describe(keys));
    });

  subcommand(key, 'rotate', 'Issue a new API key, and revoke the old one')
    .argument(...KEY)
    .option('--grace <seconds>', 'how long the old key goes on working', wholeNumber(0, MAX_GRACE_S), 0)
    .action(async (name: string, options: OutputOptions & { grace: number }) => {
      const [issued, old] = await operate(
        async ({ apiKeys }) =>
          [
            await apiKeys.rotate(await apiKeys.find(name), options.grace * 1000),
            await apiKeys.find(name),
          ] as const,
      );
      print(options, { ...viewOf(issued), api_key: issued.apiKey, replaces: viewOf(old) }, () => [
        ...describe([old, issued]),
        describeIssued(issued),
      ]);
    });

  subcommand(key, 'revoke', 'Stop an API key on every instance, within 5 seconds')
    .argument(...KEY)
    .action(async (name: string, options: OutputOptions) => {
      const revoked = await operate(async ({ apiKeys }) => {
        await apiKeys.revoke((await apiKeys.find(name)).id);
        return apiKeys.find(name);
      });
      print(options, viewOf(revoked), () => describe([revoked]));
    });
}

function viewOf({ id, accountId, hint, active, createdAt, revokedAt }: ApiKey) {
  return {
    id: String(id),
    account: String(accountId),
    ends_with: hint,
    status: active ? (revokedAt ? 'expiring' : 'active') : 'revoked',
    created_at: createdAt.toISOString(),
    revoked_at: revokedAt?.toISOString() ?? null,
  };
}

function describe(keys: ApiKey[]): string[] {
  const head = ['Id', 'Account', 'Ends with', 'Status', 'Created', 'Revoked'];
  return table(
    head,
    keys.map((key) => Object.values(viewOf(key))),
  );
}

function describeIssued({ id, accountId, apiKey }: IssuedKey): string {
  return `API key ${id} of account ${accountId} is shown only this once: ${apiKey}`;
}
