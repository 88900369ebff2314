/** How long a scan may go on. An HTTP request sets a limit, while a command lets its scans run to their end. */
export class TimeLimit {
  private readonly endsAt: number;

  /** Whether a scan has stopped early. */
  reached = false;

  constructor(ms = Infinity) {
    this.endsAt = performance.now() + ms;
  }

  /** Call it only when there is more to read, since a true answer sets `reached`. */
  readonly mustStop = (): boolean => (this.reached ||= performance.now() >= this.endsAt);
}
