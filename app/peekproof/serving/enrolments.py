"""Finds the variants of enrolled units with plain reads, which wait for no lock."""

from collections import defaultdict

from peekproof.engine.experiment import Experiment
from peekproof.store import journal
from peekproof.store.database import Database
from peekproof.store.units import UnitStore
from peekproof.units.records import UNEXPOSED

Lookup = tuple[list[Experiment], bytes]
"""Some experiments, and a unit's key."""
Variants = dict[tuple[int, bytes], int]
"""By the experiment's id and the unit's key."""


class Enrolments:
    """For one thread. The writer's directories change under its locks, so this has its own."""

    def __init__(self, database: Database) -> None:
        self._database, self._units = database, UnitStore()

    def find(self, lookups: list[Lookup]) -> Variants:
        keys = defaultdict[int, list[bytes]](list)
        for experiments, key in lookups:
            for experiment in experiments:
                keys[experiment.id].append(key)
        with self._database.read() as connection:
            rows = journal.read_heads(connection, list(keys)).values()
            self._units.follow(connection, rows)
            wanted = {row.experiment: (row.head.units, keys[row.experiment]) for row in rows}
            found = self._units.load(connection, wanted)
        return {
            (experiment, key): unit.variant
            for experiment, units in found.items()
            for key, unit in units.items()
            if unit.variant != UNEXPOSED
        }
