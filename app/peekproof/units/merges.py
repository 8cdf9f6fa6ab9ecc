"""What a link does to a unit. These few changes are logged, and the link itself is not."""

from peekproof.errors import InvalidInputError
from peekproof.units.effects import Count
from peekproof.units.history import precedes
from peekproof.units.ledger import NO_VALUES, Ledger
from peekproof.units.records import UNEXPOSED, Entry, Fate, Merge, MergeKind, Passed, Unit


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


def count_passed(
    ledger: Ledger, key: bytes, entry: Entry, fate: Fate | None, *, shared: bool = False
) -> None:
    """For an event under another id of this unit's person. `fate` is that of what the unit took."""
    unit, time = ledger.units[key], entry.time or 0
    for at, amount in () if ledger.layout.older else entry.values.items():
        value, age = ledger.layout.values[at], time - unit.exposed_at
        if not (amount and value.windows):
            continue
        if value.earliest <= age < value.longest:
            if fate is Fate.ACCEPTED:
                first = _is_first(ledger, key, 2 * at)
                ledger.note_passed(at, Passed(first, abs(amount), shared=shared))
            elif shared and not ledger.head.passed.get(at, Passed()).shared:
                ledger.note_passed(at, Passed(shared=True))
        just_before = age >= value.earliest - value.longest and precedes(time, unit.exposed_at)
        if just_before and _is_first(ledger, key, 2 * at + 1):
            ledger.note_passed(at, Passed(earlier=1, since=time))


def _is_first(ledger: Ledger, key: bytes, flag: int) -> int:
    unit, bit = ledger.units[key], 1 << flag % 62
    if unit.passed & bit:
        return 0
    unit.passed |= bit
    ledger.note_change(key)
    return 1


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
