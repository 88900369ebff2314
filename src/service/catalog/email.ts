import { unescape } from 'node:querystring';
import { domainToASCII } from 'node:url';
import { IdentifierError } from './identifier-error.js';

const NAME_AND_ADDRESS = /^[^<>]*<([^<>]*)>$/;
/** As Outlook quotes a sender. */
const NAME_AND_LINK = /^[^[\]]*\[(mailto:[^[\]]*)\]$/i;
const LABEL_OR_COMMENT = /^e-?mail(?: address)? ?:\s*|\s\([^()@]*\)$/gi;
const MAILTO = /^mailto:([^?]*)/i;
const LIST = /@[^\s,;]+\s*[,;][^@]*@/;
const SPACED_LIST = /@\S+\s[^@]*@/;
const ASCII = /^\p{ASCII}*$/u;
/** `domainToASCII` reads a URL's host: it would cut at a slash and decode percent signs. */
const PLAIN_DOMAIN = /^[\p{L}\p{M}\p{N}.。．｡-]+$/u;

/** Gives the bare address in lower case, with an ASCII domain. Dots and +tags stay. */
export function normalizeEmail(typed: string): string {
  const text = typed
    .replaceAll('＠', '@')
    .replace(/[\s,;]+$/, '')
    .replace(LABEL_OR_COMMENT, '');
  const named = (NAME_AND_ADDRESS.exec(text) ?? NAME_AND_LINK.exec(text))?.[1]?.trim() ?? text;
  const linked = MAILTO.exec(named)?.[1];
  const address = linked === undefined ? named : unescape(linked);
  if (LIST.test(text) || SPACED_LIST.test(address)) {
    throw new IdentifierError('identifier holds more than one e-mail address: send each in its own request');
  }

  const domainStart = address.lastIndexOf('@') + 1;
  if (domainStart === 0) return lowerCase(address);
  return lowerCase(address.slice(0, domainStart) + asciiDomain(address.slice(domainStart)));
}

function asciiDomain(domain: string): string {
  if (ASCII.test(domain) || !PLAIN_DOMAIN.test(domain)) return domain;
  return domainToASCII(domain) || domain;
}

function lowerCase(text: string): string {
  return text.toLowerCase().normalize('NFC');
}
