"""What a link does to a unit. These few changes are logged, and the link itself is not."""

from peekproof.errors import InvalidInputError
from peekproof.units.effects import Count
from peekproof.units.ledger import NO_VALUES, Ledger
from peekproof.units.records import UNEXPOSED, Merge, MergeKind, Unit


def merge(ledger: Ledger, key: bytes, kind: MergeKind, doubted: int = UNEXPOSED) -> None:
    """Makes a change in a step of its own. A key that is new gets an empty unit."""
    if not UNEXPOSED <= doubted < len(ledger.layout.variants):
        raise InvalidInputError(f"There is no variant at position {doubted}.")
    head, unit = ledger.head, ledger.units.get(key)
    if unit is None:
        unit = ledger.units[key] = Unit(head.units, UNEXPOSED, NO_VALUES)
        head.units, head.waiting = head.units + 1, head.waiting + 1
    if kind == "merged":
        _take_out(ledger, unit)
    elif kind == "restored":
        head.waiting, unit.merged, unit.arrived_at = head.waiting + unit.merged, False, ledger.now
    elif unit.variant != UNEXPOSED and kind == "conflict":
        unit.variant_conflict = True
        ledger.count(Count.VARIANT_CONFLICTS, unit.variant)
    elif unit.variant != UNEXPOSED:
        unit.linked = True
        ledger.count(Count.LINKED, unit.variant)
        if kind == "apart":
            unit.apart = True
            ledger.count(Count.APART, unit.variant)
    if doubted != UNEXPOSED:
        unit.doubted = True
        ledger.count(Count.DOUBTED, doubted)
    ledger.note_merge(key, Merge(len(ledger.entries), unit.number, kind, doubted))


def _take_out(ledger: Ledger, unit: Unit) -> None:
    """The unit keeps its values, where they count for nothing."""
    if unit.variant == UNEXPOSED:
        ledger.head.waiting -= not unit.merged
    else:
        ledger.take_out(unit)
        counted = [Count.EXPOSED] + [Count.LINKED] * unit.linked
        if unit.variant_conflict and ledger.head.state == "running":
            counted, unit.variant_conflict = [*counted, Count.VARIANT_CONFLICTS], False
        for counter in counted:
            ledger.count(Count.TAKEN_BACK.of(counter), unit.variant)
    unit.variant, unit.exposed_at, unit.merged, unit.linked = UNEXPOSED, 0, True, False
