/** Longer than any phone or VAT number. It keeps the count of runs in step with the count of groups. */
const MAX_RUN_LENGTH = 20;

/** Each run of neighbouring groups, joined, except all of them together: the places where a number may hide. */
export function runsOf(groups: readonly string[]): string[] {
  const runs: string[] = [];
  for (let start = 0; start < groups.length; start++) {
    let run = '';
    for (const group of groups.slice(start, start + Math.min(groups.length - 1, MAX_RUN_LENGTH))) {
      run += group;
      if (run.length > MAX_RUN_LENGTH) break;
      runs.push(run);
    }
  }
  return runs;
}

/** Digits at the end, after punctuation that sets them further apart than a space or a hyphen does. */
const DIVIDED = /^(.*[\p{L}\d)])(?: ?- | -| ?[/(] ?|[.,] |\s*[\t\n]\s*)(\d+(?:[ .-]\d+)*)\)?$/su;
/** As in `345 - 67 - 89`, where spaced dashes only group the digits. */
const GROUPED_BY_DASHES = /[\p{L}\d] ?- \d{1,6} ?- \d+$/u;

/** Splits off digits that may be no part of the number before them, as in `030 1234567 - 12`. */
export function splitAtDivider(text: string): { head: string; tail: string } | undefined {
  const [, head, tail] = DIVIDED.exec(text) ?? [];
  if (head === undefined || tail === undefined || GROUPED_BY_DASHES.test(text)) return undefined;
  return { head, tail: tail.replace(/\D/g, '') };
}
