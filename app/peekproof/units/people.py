"""Makes one unit of a person who has several ids: the unit that was exposed first.

It is chosen by time, not by arrival, because a signed-in person's events often travel by a quicker
road. Outcomes pass to it. History does only over a link that is older than the exposure, and
covariates and segments never: what comes with a link that the variant caused would bias the result.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress

from msgspec import structs

from peekproof.timing import HOUR
from peekproof.units.history import is_history
from peekproof.units.layout import Layout
from peekproof.units.ledger import KeyedEntries, Ledger
from peekproof.units.links import LinkTimes, Person, Persons, joined_at, was_a_user
from peekproof.units.merges import count_passed, merge
from peekproof.units.pauses import screened
from peekproof.units.records import UNEXPOSED, Entry, Fate, Unit

StoredOutcomes = Callable[[Sequence[bytes], Sequence[Entry]], KeyedEntries]
"""Gives the shared outcomes of some ids, with their history before an exposure for each."""

# A sender's clock may be fast, or an earlier exposure of the same visit still on its way.
_WELL_BEFORE = HOUR


def unit_for(key: bytes, person: Person, units: Mapping[bytes, Unit]) -> bytes | None:
    """The key of the exposed unit that stands for an id, if there is one."""
    exposed = [own for own in person if own in units and units[own].variant != UNEXPOSED]
    if key in exposed:
        return key
    return min(exposed, key=lambda own: (units[own].exposed_at, units[own].number), default=None)


def passed_on(layout: Layout, entry: Entry, unit: Unit, *, history: bool = False) -> Entry | None:
    """What a unit takes of an event that came under another of its person's ids."""
    early = (entry.time or 0) < unit.exposed_at
    past = layout.history if history and is_history(entry.time or 0, unit.exposed_at) else ()
    values = {
        at: amount
        for at, amount in entry.values.items()
        if at in past or (layout.values[at].readers and not (early and layout.values[at].windows))
    }
    return Entry(UNEXPOSED, values, entry.time, entry.id) if values else None


class People:
    """Stands before a ledger, which must hold the units of all the ids of those that it is sent."""

    def __init__(
        self,
        ledger: Ledger,
        persons: Persons,
        times: Callable[[Iterable[bytes]], LinkTimes],
        stored: StoredOutcomes | None = None,
    ) -> None:
        self._ledger, self._persons, self._stored = ledger, persons, stored
        self._units, self._layout, self._read_times = ledger.units, ledger.layout, times

    @cached_property
    def _times(self) -> LinkTimes:
        return self._read_times(self._persons)

    def record(self, keys: Sequence[bytes], entries: Iterable[Entry]) -> list[Fate]:
        """As `Ledger.record`."""
        ledger, persons = self._ledger, self._persons
        if ledger.earlier:
            # In one query, where each new person would otherwise cost one.
            new = [k not in persons or not unit_for(k, persons[k], self._units) for k in keys]
            entries = list(entries)
            earlier = ledger.earlier(list(compress(keys, new)), list(compress(entries, new)))
            ledger.record_as_named(*earlier)
        fates: list[Fate] = []
        plain: tuple[list[bytes], list[Entry]] = [], []
        moved: dict[Person, None] = {}
        for key, entry in zip(keys, entries, strict=True):
            person = persons.get(key)
            if person and entry.variant == UNEXPOSED:
                person = None if unit_for(key, person, self._units) in (key, None) else person
            if person is None or key in ledger.head.overridden:
                plain[0].append(key)
                plain[1].append(entry)
                continue
            if plain[0]:
                fates += ledger.record_as_named(*plain)
                plain = [], []
            before = self._start(person)
            fates.append(self._record(key, person, entry))
            if self._unite(person) or self._start(person) != before:
                moved[person] = None
        fates += ledger.record_as_named(*plain)
        self._gather(moved)
        return fates

    def link(self, persons: Iterable[Person]) -> None:
        """Sees to people who have just gained an id. It makes no new unit."""
        known = [person for person in persons if self._start(person)]
        for person in known:
            self._unite(person)
        self._gather(known, moved=False)

    def _start(self, person: Person) -> list[tuple[bytes, int]]:
        """The person's exposed units, with their times."""
        units = ((key, self._units.get(key)) for key in person)
        return [(k, unit.exposed_at) for k, unit in units if unit and unit.variant != UNEXPOSED]

    def _record(self, key: bytes, person: Person, entry: Entry) -> Fate:
        ledger, own = self._ledger, self._units.get(key)
        first = unit_for(key, person, self._units)
        if first is None or first == key:
            return self._enter(key, entry)
        unit, fates = self._units[first], []
        if entry.variant != UNEXPOSED:
            head = ledger.head
            if head.state == "running" and screened(head, key, None, entry, ledger.now):
                if self._comes_first(key, person, entry.time, first):
                    if own and own.merged:
                        merge(ledger, key, "restored")
                    return self._enter(key, entry)
                if self._is_new_visitor(key, person, entry.time, first):
                    merge(ledger, key, "merged", entry.variant)
                    fates.append(Fate.ACCEPTED)
            fates.append(self._expose_again(first, key, entry))
        rest, fate = entry.values, None
        if passed := passed_on(self._layout, entry, unit):
            fates.append(fate := self._enter(first, passed))
            rest = {at: amount for at, amount in rest.items() if at not in passed.values}
        count_passed(ledger, first, entry, fate)
        if rest or not fates:
            # It counts if an earlier exposure is still to come.
            fates.append(self._enter(key, structs.replace(entry, variant=UNEXPOSED, values=rest)))
        return max(fates)

    def _expose_again(self, first: bytes, key: bytes, exposure: Entry) -> Fate:
        """Nobody could have known a new visitor's variant, so another one is no conflict."""
        is_excused = key in self._units and self._units[key].doubted
        variant = self._units[first].variant if is_excused else exposure.variant
        return self._enter(first, Entry(variant, {}, exposure.time))

    def _is_new_visitor(self, key: bytes, person: Person, time: int | None, first: bytes) -> bool:
        """Whether an exposure would have made a unit, but for a sign-in that may be its doing."""
        if key == person[0] or (key in self._units and self._units[key].doubted):
            return False
        known_since = joined_at(person, self._times, key, first)
        return (time or 0) < known_since and not was_a_user(person, self._times, key)

    def _comes_first(self, key: bytes, person: Person, time: int | None, first: bytes) -> bool:
        unit = self._units[first]
        if not time or _is_analysed(self._layout, unit):
            return False
        return _place(time, key, person) < _place(unit.exposed_at, first, person)

    def _unite(self, person: Person) -> bool:
        """Leaves the person one unit, if they have been exposed. Returns whether any was merged."""
        ledger, merged = self._ledger, False
        units = {k: unit for k in person if (unit := self._units.get(k)) and not unit.merged}
        if not (first := self._first_of(units, person)):
            return False
        if not (kept := units.pop(first)).linked:
            merge(ledger, first, "linked")
        for key, unit in units.items():
            if not _is_analysed(self._layout, unit):
                exposure = Entry(unit.variant, {}, unit.exposed_at or None)
                had_conflict = unit.variant_conflict and ledger.head.state == "running"
                is_new_visitor = self._is_new_visitor(key, person, exposure.time, first)
                merge(ledger, key, "merged", unit.variant if is_new_visitor else UNEXPOSED)
                if exposure.variant != UNEXPOSED:
                    self._expose_again(first, key, exposure)
                if had_conflict and not kept.variant_conflict:
                    merge(ledger, first, "conflict")
                merged = True
            elif not (unit.apart or kept.apart):
                merge(ledger, key, "apart", kept.variant)
        return merged

    def _first_of(self, units: dict[bytes, Unit], person: Person) -> bytes | None:
        """A unit that has been analysed cannot be taken back, so it goes before any other."""
        exposed = {key: unit for key, unit in units.items() if unit.variant != UNEXPOSED}
        exposed = {k: u for k, u in exposed.items() if _is_analysed(self._layout, u)} or exposed
        if all(unit.exposed_at for unit in exposed.values()):
            return min(
                exposed, key=lambda k: _place(exposed[k].exposed_at, k, person), default=None
            )
        return min(exposed, key=lambda key: exposed[key].number)

    def _gather(self, persons: Iterable[Person], *, moved: bool = True) -> None:
        """Hands each unit its person's other outcomes. The ledger tells repeats apart.

        Unless its exposure has `moved`, a unit has the shared outcomes of its own id already.
        """
        homes = {
            key: home
            for person in persons
            for key in person
            if (home := unit_for(key, person, self._units)) and (moved or key != home)
        }
        found = [
            (key, entry)
            for key, home in homes.items()
            if key != home and key in self._units
            for entry in _entries_of(self._layout, self._units[key])
        ]
        sent_here = len(found)
        if self._stored and homes:
            units = map(self._units.__getitem__, homes.values())
            exposures = [Entry(unit.variant, {}, unit.exposed_at) for unit in units]
            found += zip(*self._stored(list(homes), exposures), strict=True)
        with_history = self._linked_before_exposure({key: homes[key] for key, _ in found})
        taken = [
            passed_on(self._layout, entry, self._units[homes[key]], history=key in with_history)
            for key, entry in found
        ]
        keys = [homes[key] for key, _ in compress(found, taken)]
        fates = iter(self._ledger.record_as_named(keys, list(filter(None, taken))))
        for at, (key, entry) in enumerate(found):
            fate = next(fates) if taken[at] else None
            if key != homes[key]:
                count_passed(self._ledger, homes[key], entry, fate, shared=at >= sent_here)

    def _linked_before_exposure(self, homes: Mapping[bytes, bytes]) -> set[bytes]:
        if not self._layout.history:
            return set()
        return {
            key
            for key, home in homes.items()
            if joined_at(self._persons[key], self._times, key, home) + _WELL_BEFORE
            <= self._units[home].exposed_at
        }

    def _enter(self, key: bytes, entry: Entry) -> Fate:
        return self._ledger.record_as_named([key], [entry])[0]


def _place(time: int, key: bytes, person: Person) -> tuple[int, bool, bytes]:
    """At one time, as where there are only dates, a visitor comes before the user."""
    return time, key == person[0], key


def _is_analysed(layout: Layout, unit: Unit) -> bool:
    """Whether a look may hold a final value of its. Only a value so far can be taken back."""
    final = (recipe.outcomes for recipe in layout.recipes if not recipe.end)
    return unit.variant != UNEXPOSED and (
        unit.closed > 0 or any(all(at in unit.finals for at in own) for own in final)
    )


def _entries_of(layout: Layout, unit: Unit) -> Iterator[Entry]:
    """Events that would give another unit the same values, under the same keys."""
    yield Entry(UNEXPOSED, dict(unit.finals))
    timed = unit.timed or {}
    for key, (at, time, amount) in zip(timed, timed.values(), strict=True):
        yield Entry(UNEXPOSED, {at: amount}, time, key >> 8 if layout.values[at].adds_up else None)
