type Indexed = Record<symbol, number | undefined>;

/**
 * An unordered set for members that come and go with every request. A long-lived `Set` leaves old hash tables behind,
 * which keep former members, and so whole requests, in memory until a full garbage collection.
 */
export class ArraySet<Member extends object> {
  private readonly members: Member[] = [];
  /** The property in which a member keeps its index. */
  private readonly index = Symbol('index');

  has(member: Member): boolean {
    return this.members[(member as Indexed)[this.index] ?? 0] === member;
  }

  add(member: Member): void {
    if (!this.has(member)) (member as Indexed)[this.index] = this.members.push(member) - 1;
  }

  delete(member: Member): boolean {
    if (!this.has(member)) return false;
    const last = this.members.pop()!;
    const index = ((last as Indexed)[this.index] = (member as Indexed)[this.index]!);
    if (last !== member) this.members[index] = last;
    return true;
  }

  [Symbol.iterator](): Iterator<Member> {
    return this.members.values();
  }
}
