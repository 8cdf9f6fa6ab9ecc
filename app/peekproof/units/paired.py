"""The ledger of a design in which every unit is scored under every variant."""

from peekproof.units.effects import Count
from peekproof.units.ledger import TRIALS, Ledger
from peekproof.units.records import UNEXPOSED, Entry, Unit


class PairedLedger(Ledger):
    """A unit's row is its scores under all variants, once the last has come."""

    enrolled = Count.PAIRS
    trials = TRIALS

    def _apply(self, unit: Unit, entry: Entry) -> tuple[bool, bool]:
        changed = conflict = False
        if entry.segments and (segments := self._merged_segments(unit, entry.segments)):
            unit.segments, changed = segments, True
        if unit.variant == UNEXPOSED:
            unit.variant = 0
            self.count(Count.PAIRS, 0)
        if not unit.seen_under >> entry.variant & 1:
            unit.seen_under |= 1 << entry.variant
            self.count(Count.EXPOSED, entry.variant)
            changed = True
        unit.finals = finals = dict(unit.finals)
        for position, amount in entry.values.items():
            slots = range(position * self._width, (position + 1) * self._width)
            known = finals.get(slots[entry.variant])
            if known is None:
                finals[slots[entry.variant]] = amount
                changed = True
                scores = [finals[slot] for slot in slots if slot in finals]
                for metric in self.layout.values[position].readers:
                    self.count(Count.REPORTED.of(metric), entry.variant)
                    if len(scores) == self._width:
                        self._add_row(unit, metric, [self._capped(metric, s) for s in scores])
            elif known != amount:
                conflict = True
                changed |= self._flag_value_conflict(unit, position)
        return changed, conflict
