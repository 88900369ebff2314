import { InvalidArgumentError, type Command } from 'commander';
import { wholeNumberParser } from '../service/platform/whole-number.js';

/** Has commander report a parser's error beside the argument's name. */
export function parsedBy<T>(parse: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError((error as Error).message);
    }
  };
}

export function wholeNumber(min: number, max: number): (text: string) => number {
  return parsedBy(wholeNumberParser(min, max));
}

/** A command that can print JSON. */
export function subcommand(parent: Command, name: string, description: string): Command {
  return parent.command(name).description(description).option('--json', 'print JSON');
}

export const ACCOUNT = ['<account>', 'its id, or a name that no other account has'] as const;

export const COUNTRY = [
  '--country <code>',
  'for a national phone number, or a VAT number without its prefix',
] as const;

export const KIND = [
  '--kind <kind>',
  'give text for an identifier of your own checker, such as a bare number',
] as const;
