import { unescape } from 'node:querystring';
import { domainToASCII } from 'node:url';
import validator from 'validator';
import { IdentifierError } from './identifier-error.js';

/** RFC 5321 allows nearly anything between the quotes. */
const QUOTED_LOCAL_PART = /^"(?:[^"\\\p{Cc}]|\\[ -~])*"@(?:\[[^\s@]*\]|[^\s@"()<>,;/|]*)$/u;
const NAME_AND_ADDRESS = /^[^<>]*<([^<>]*)>$/;
/** As Outlook quotes a sender. */
const NAME_AND_LINK = /^[^[\]]*\[(mailto:[^[\]]*)\]$/i;
/** Any words that end in a colon. With no space, `ada:l@` may be a slip for a dot, unless the word is "mail". */
const LABEL = /^[^@:"<[]+:(?:\s+|(?<=mail:|\s[^\s:]+:))/i;
const COMMENT = /\s\([^()@]*\)$/;
const MAILTO = /^mailto:\s*([^?]*)/i;
/** No address holds these outside quotes, so they end one inside a longer text. */
const LOCAL_PART_BOUNDARY = /[,;:<>[\]\\"“”«»]/;
const DOMAIN_AT_START = /^[\p{L}\p{M}\p{N}-]+(?:\.[\p{L}\p{M}\p{N}-]+)*/u;
const ASCII = /^\p{ASCII}*$/u;
/** `domainToASCII` reads a URL's host: it would cut at a slash and decode percent signs. */
const PLAIN_DOMAIN = /^[a-z\d.\u0080-\uffff-]+$/i;

/** Gives the bare address in lower case, with an ASCII domain. Dots and +tags stay. */
export function normalizeEmail(typed: string): string {
  const text = withoutEndPunctuation(typed.replaceAll('＠', '@'));
  if (!QUOTED_LOCAL_PART.test(text)) {
    const inner = unwrap(text);
    // The caller reads the result again, which takes off the next wrapper.
    if (inner !== text) return inner;
    assertAlone(text);
  }
  const domainStart = text.lastIndexOf('@') + 1;
  if (domainStart === 0) return lowerCase(text);
  return lowerCase(text.slice(0, domainStart) + asciiDomain(text.slice(domainStart)));
}

/** What a list or a sentence leaves after an address. */
function withoutEndPunctuation(text: string): string {
  let end = text.length;
  while (end > 0 && /[\s,;.]/.test(text[end - 1]!)) end--;
  return text.includes('@') || /[\s,;]$/.test(text) ? text.slice(0, end) : text;
}

function unwrap(text: string): string {
  const named = (NAME_AND_ADDRESS.exec(text) ?? NAME_AND_LINK.exec(text))?.[1];
  if (named !== undefined) {
    // A display name may repeat the address, but an address before a comma is another recipient.
    const name = text.slice(0, text.lastIndexOf(named));
    if (name.includes('@') && /[,;]/.test(name.slice(name.indexOf('@')))) throw moreThanOne();
    return named;
  }
  const linked = MAILTO.exec(text)?.[1];
  if (linked !== undefined) return unescape(linked);
  return text.includes('@') ? text.replace(LABEL, '').replace(COMMENT, '') : text;
}

/**
 * Refuses text that may hold a good address beside something else, since the verdict `invalid` would be charged for.
 */
function assertAlone(text: string): void {
  const parts = text.split('@');
  if (parts.length === 1) return;
  if (text.includes('**'))
    throw new IdentifierError('identifier is masked with asterisks: send the whole address');
  if (parts.slice(1, -1).some((between) => /[\s,;/|]/.test(between))) throw moreThanOne();
  const holdsAddress = parts.slice(1).some((after, place) => {
    const address = `${parts[place]!.split(LOCAL_PART_BOUNDARY).at(-1)}@${DOMAIN_AT_START.exec(after)?.[0] ?? ''}`;
    return address !== text && validator.isEmail(address);
  });
  if (
    holdsAddress ||
    /[\s()]/.test(text) ||
    (text.includes('"@') && text.indexOf('"') < text.indexOf('"@'))
  ) {
    throw new IdentifierError(
      'identifier holds a space or other text beside the e-mail address: send the address alone',
    );
  }
}

function moreThanOne(): IdentifierError {
  return new IdentifierError('identifier holds more than one e-mail address: send each in its own request');
}

function asciiDomain(domain: string): string {
  if (ASCII.test(domain) || !PLAIN_DOMAIN.test(domain)) return domain;
  return domainToASCII(domain) || domain;
}

/** The Turkish İ stays, because its lower case outside Turkish is two other characters. */
function lowerCase(text: string): string {
  return text
    .normalize('NFC')
    .replace(/[^İ]+/g, (letters) => letters.toLowerCase())
    .normalize('NFC');
}
