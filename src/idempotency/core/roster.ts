/**
 * A set, in no order, for members that come and go with every call. A long-lived `Set` or `Map` leaves
 * a trail of old tables that keeps former members, and so whole requests, alive until a full collection.
 */
export class Roster<Member extends object> {
  private readonly members: Member[] = [];
  /** Where a member keeps its index. */
  private readonly place = Symbol('place');

  has(member: Member): boolean {
    return this.members[this.placed(member)[this.place] ?? 0] === member;
  }

  add(member: Member): void {
    if (!this.has(member)) this.placed(member)[this.place] = this.members.push(member) - 1;
  }

  delete(member: Member): boolean {
    if (!this.has(member)) return false;
    const index = this.placed(member)[this.place]!;
    const last = this.members.pop()!;
    if (last !== member) {
      this.members[index] = last;
      this.placed(last)[this.place] = index;
    }
    return true;
  }

  some(test: (member: Member) => boolean): boolean {
    return this.members.some(test);
  }

  /** A copy, which later changes leave alone. */
  list(test: (member: Member) => boolean = () => true): Member[] {
    return this.members.filter(test);
  }

  private placed(member: Member) {
    return member as Record<symbol, number | undefined>;
  }
}
