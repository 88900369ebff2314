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
