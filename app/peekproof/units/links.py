"""Which ids are one person."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Self

from msgspec import Meta, Struct

from peekproof.errors import MAX_FAULTS, Fault
from peekproof.units.event import Identifier
from peekproof.units.intake import unit_key
from peekproof.units.records import Fate

MOST_IDS = 100

Person = tuple[bytes, ...]
"""The keys of a person's ids. The first has never been a `was`, and a link appends to them."""
Persons = Mapping[bytes, Person]
"""By each of their keys. An id with no link is left out."""
Link = tuple[bytes, bytes]
"""The keys of an alias's `unit` and `was`."""

LinkTimes = Mapping[bytes, int]
"""When each id's link, as a `was`, arrived."""

TAKEN = "The earlier id already belongs to someone else, as on a shared device: the first stands."
TOO_MANY = f"One person may have {MOST_IDS} ids. This one may be a placeholder that many share."


class Alias(Struct, forbid_unknown_fields=True, gc=False):
    """Two ids of one person."""

    unit: Annotated[Identifier, Meta(description="The id that they have now, such as a user's.")]
    was: Annotated[Identifier, Meta(description="An id that they had before signing in.")]

    @property
    def link(self) -> Link:
        return unit_key(self.unit), unit_key(self.was)


class AliasReceipt(Struct, frozen=True):
    """What became of the aliases. The three counts add up to the number sent."""

    accepted: int
    duplicates: int
    rejected: int
    errors: list[Fault]

    @classmethod
    def of(cls, fates: list[Fate | str]) -> Self:
        faults = [Fault(index=at, detail=f) for at, f in enumerate(fates) if isinstance(f, str)]
        accepted, duplicates = fates.count(Fate.ACCEPTED), fates.count(Fate.DUPLICATE)
        return cls(accepted, duplicates, len(faults), faults[:MAX_FAULTS])


def join(persons: dict[bytes, Person], link: Link) -> Fate | str:
    """Adds a link, or says why not. An id is a `was` only once, so a device joins no two users."""
    unit, was = link
    person, earlier = persons.get(unit, (unit,)), persons.get(was, (was,))
    if person[0] == earlier[0]:
        return Fate.DUPLICATE
    if earlier[0] != was:
        return TAKEN
    if len(person) + len(earlier) > MOST_IDS:
        return TOO_MANY
    persons.update(dict.fromkeys(person + earlier, person + earlier))
    return Fate.ACCEPTED


def link_times(links: Iterable[Link], fates: Iterable[Fate | str], now: int) -> dict[bytes, int]:
    """A time of its own for each that was accepted."""
    new = (was for (_, was), fate in zip(links, fates, strict=True) if fate is Fate.ACCEPTED)
    return {was: time for time, was in enumerate(new, now)}


def joined_at(person: Person, times: LinkTimes, one: bytes, other: bytes) -> int:
    """Since when two ids have been one person: it took every link that lies between them."""
    start, end = sorted(map(person.index, (one, other)))
    return max((times[key] for key in person[start + 1 : end + 1]), default=0)


def was_a_user(person: Person, times: LinkTimes, key: bytes) -> bool:
    """Whether a `was` had been another alias's `unit` by then, as a lead is in a chain."""
    after = person.index(key) + 1
    return after < len(person) and times[person[after]] < times[key]


def with_other_ids(persons: Persons, keys: Iterable[bytes]) -> list[bytes]:
    named = set(keys)
    for person in {persons[key] for key in named if key in persons}:
        named.update(person)
    return list(named)
