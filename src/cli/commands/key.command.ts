import type { Command } from 'commander';
import { MAX_GRACE_S } from '../../service/accounts/api-key.js';
import type { ApiKeyDto, IssuedKeyDto, NewKeyDto } from '../../service/admin/dto/key.dto.js';
import { ACCOUNT, subcommand, wholeNumber } from '../arguments.js';
import { operate } from '../operate.js';
import { print, table, type OutputOptions } from '../output.js';

const KEY = ['<key>', 'its id from "key list", or the API key itself'] as const;

export function registerKey(program: Command): void {
  const key = program.command('key').description('Issue, list, rotate and revoke API keys');

  subcommand(key, 'issue', 'Give an account one more API key')
    .argument(...ACCOUNT)
    .option('--name <name>', "tells the key from others in the account's usage, such as staging")
    .option('--test', 'a test key, whose calls reach no vendor and cost nothing')
    .action(async (name: string, options: OutputOptions & NewKeyDto) => {
      const issued = await operate(({ actor, keyActions }) => keyActions.issue(actor, name, options));
      print(options, issued, () => [describeIssued(issued)]);
    });

  subcommand(key, 'list', "List an account's API keys")
    .argument(...ACCOUNT)
    .action(async (name: string, options: OutputOptions) => {
      const keys = await operate(({ keyActions }) => keyActions.list(name));
      print(options, { keys }, () => describe(keys));
    });

  subcommand(key, 'rotate', 'Issue a new API key, and revoke the old one')
    .argument(...KEY)
    .option('--grace <seconds>', 'how long the old key goes on working', wholeNumber(0, MAX_GRACE_S), 0)
    .action(async (name: string, options: OutputOptions & { grace: number }) => {
      const issued = await operate(({ actor, keyActions }) =>
        keyActions.rotate(actor, name, options.grace * 1000),
      );
      print(options, issued, () => [...describe([issued.replaces, issued]), describeIssued(issued)]);
    });

  subcommand(key, 'revoke', 'Stop an API key on every instance, within 5 seconds')
    .argument(...KEY)
    .action(async (name: string, options: OutputOptions) => {
      const revoked = await operate(({ actor, keyActions }) => keyActions.revoke(actor, name));
      print(options, revoked, () => describe([revoked]));
    });
}

function describe(keys: ApiKeyDto[]): string[] {
  return table(
    ['Id', 'Account', 'Name', 'Kind', 'Ends with', 'Status', 'Created', 'Revoked'],
    keys.map((key) => [
      key.id,
      key.account,
      key.name,
      key.test ? 'test' : 'live',
      key.ends_with,
      key.status,
      key.created_at,
      key.revoked_at,
    ]),
  );
}

function describeIssued({ id, account, api_key }: IssuedKeyDto): string {
  return `API key ${id} of account ${account} is shown only this once: ${api_key}`;
}
