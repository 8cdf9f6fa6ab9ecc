"""Finds the variants of enrolled units with plain reads, which wait for no lock."""

from collections import defaultdict

from peekproof.engine.experiment import Experiment
from peekproof.store import aliases, journal
from peekproof.store.database import Database
from peekproof.store.units import UnitStore
from peekproof.units.people import unit_for

Lookup = tuple[list[Experiment], bytes]
"""Some experiments, and a unit's key."""
Variants = dict[tuple[int, bytes], int]
"""By the experiment's id and the unit's key."""


class Enrolments:
    """For one thread. The writer's directories change under its locks, so this has its own."""

    def __init__(self, database: Database) -> None:
        self._database, self._units, self._linked = database, UnitStore(), aliases.Linked()

    def find(self, lookups: list[Lookup]) -> Variants:
        with self._database.read() as connection:
            persons = self._linked.persons_of(connection, (key for _, key in lookups))
            keys = defaultdict[int, list[bytes]](list)
            for experiments, key in lookups:
                for experiment in experiments:
                    keys[experiment.id] += persons.get(key, (key,))
            rows = journal.read_heads(connection, list(keys)).values()
            self._units.follow(connection, rows)
            wanted = {row.experiment: (row.head.units, keys[row.experiment]) for row in rows}
            found = self._units.load(connection, wanted)
        return {
            (e.id, key): found[e.id][first].variant
            for experiments, key in lookups
            for e in experiments
            if (first := unit_for(key, persons.get(key, (key,)), found.get(e.id, {})))
        }
