import fc from 'fast-check';
import { Roster } from '../../src/idempotency/core/roster.js';
import { seed } from './seed.js';

test('a roster agrees with a Set, also about copies and heirs of its members', () => {
  const change = fc.tuple(fc.constantFrom('add', 'delete'), fc.nat(7));
  fc.assert(
    fc.property(fc.array(change, { maxLength: 60, size: 'max' }), (changes) => {
      const all = Array.from({ length: 8 }, (_, id) => ({ id }));
      const roster = new Roster();
      const set = new Set();
      for (const [name, id] of changes) {
        if (name === 'delete') expect(roster.delete(all[id])).toBe(set.delete(all[id]));
        else for (const collection of [roster, set]) collection.add(all[id]);
        expect(roster.delete({ ...all[id] }) || roster.delete(Object.create(all[id]))).toBe(false);
      }
      const members = all.filter((member) => set.has(member));
      expect(all.filter((member) => roster.has(member))).toEqual(members);
      expect(roster.list().sort((a, b) => a.id - b.id)).toEqual(members);
    }),
    { seed },
  );
});
