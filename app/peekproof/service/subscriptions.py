"""Who reads an outcome, worked out once for all outcomes of its shape."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b

from msgspec import msgpack

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.engine.experiment import Experiment
from peekproof.store.outcomes import SAME_ID, family_of
from peekproof.timing import to_micros
from peekproof.units.intake import Intake, alike
from peekproof.units.layout import Layout, Value
from peekproof.units.records import State
from peekproof.units.shared import SharedOutcome, Source, history_sources, names_by_source

_encode = msgpack.Encoder().encode


def takes_loose_values(experiment: Experiment) -> bool:
    """Whether a value means anything to it without a variant."""
    return experiment.registration.source == "events" and not experiment.layout.paired


class Subscribers:
    """The experiments that read some sources, and the values that those feed in each."""

    def __init__(
        self,
        fed: dict[Experiment, list[Value]],
        track: str | None,
        stopped: Collection[str],
        keepers: Sequence[tuple[Intake, list[Value]]] = (),
        catalogued: bool = False,
    ) -> None:
        """The `keepers` want those values only as history for experiments to come."""
        self.catalogued = catalogued
        self.experiments = {experiment.id: experiment for experiment in fed}
        self.longest = {
            experiment.id: max(value.longest for value in values)
            for experiment, values in fed.items()
            if all(value.windows for value in values)
        }
        """Where all of those values have windows, the longest."""
        running = {e: values for e, values in fed.items() if e.key not in stopped}
        self.running = {experiment.id for experiment in running}
        self.newest = max((e.registered_at for e in fed), default=0)
        """Stopped ones count too: a link may yet bring them an outcome."""
        self.heard: set[Source] = set()
        """The sources from which all of them are known to have had a value."""
        kinds = defaultdict[str, list[Experiment]](list)
        for experiment, values in running.items():
            kinds[_kind(experiment.layout, values, track)].append(experiment)
        self.kinds = list(kinds.values())
        """The running ones, in groups that accept the same outcomes."""
        others = {_kind(intake.layout, own, track): (intake, own) for intake, own in keepers}
        self.keepers = [intake for kind, (intake, _) in others.items() if kind not in kinds]
        """One for each other group."""
        self.summing = {e.id for e, values in fed.items() if any(v.adds_up for v in values)}
        """Those that count an event id once."""
        read = [value for values in running.values() for value in values]
        read += [value for _, values in others.values() for value in values]
        self._by_id = any(value.adds_up for value in read)
        self._by_time = any(value.windows and not value.adds_up for value in read)
        self._can_conflict = any(value.adds_up or not value.windows for value in read)

    def identity(self, outcome: SharedOutcome, *, valid_for_all: bool) -> int:
        """What a retry repeats. With one identity and other values, two outcomes conflict."""
        time = outcome.time and to_micros(outcome.time)
        if valid_for_all and (self.running or self.keepers):
            values = sorted(outcome.values.items() if not self._can_conflict else outcome.values)
            parts = [values, self._by_id and outcome.id, self._by_time and time]
        else:
            parts = [sorted(outcome.values.items()), outcome.id, time, None]
        digest = blake2b(_encode((outcome.track, parts)), digest_size=8).digest()
        identity = int.from_bytes(digest, signed=True)
        if outcome.id is None or not self.summing:
            return identity
        return family_of(outcome.id) + identity % SAME_ID


def _kind(layout: Layout, values: list[Value], track: str | None) -> str:
    """All on which it depends whether an experiment accepts those values."""
    names = list(layout.named)
    checks = sorted(
        (names[v.position], bool(v.windows), v.adds_up, v.zero_or_one, bool(v.readers))
        for v in values
    )
    return repr((checks, bool(layout.windows), layout.tracked.get(track or "")))


class Subscriptions:
    """What the experiments that are not archived read, and the metrics of the catalogue."""

    def __init__(
        self, states: Mapping[Experiment, State], catalogue: Iterable[Metric] = ()
    ) -> None:
        self.by_key = {
            e.key: e for e, state in states.items() if state != "archived" and takes_loose_values(e)
        }
        self.fed = defaultdict[Source, dict[Experiment, list[Value]]](dict)
        self.properties = defaultdict[str, set[str]](set)
        """For each track event, those that some metric reads."""
        self.levels = defaultdict[str, set[str]](set)
        self._kept = defaultdict[Source, dict[Intake, list[Value]]](dict)
        self._catalogued = {_intake_of(metric) for metric in catalogue if metric.adjusters.history}
        stopped = [e.intake for e in self.by_key.values() if states[e] != "running"]
        for intake in (*self._catalogued, *stopped):
            layout, names = intake.layout, names_by_source(intake.layout)
            for source in history_sources(layout):
                self.fed.setdefault(source, {})
                self._kept[source][intake] = [layout.named[name] for name in names[source]]
        for intake in (*self._catalogued, *(e.intake for e in self.by_key.values())):
            for event, feeds in intake.layout.tracked.items():
                self.properties[event].update(
                    feed.property for feed in feeds.values() if feed.property
                )
        for experiment in self.by_key.values():
            layout = experiment.layout
            for source, fed in names_by_source(layout).items():
                self.fed[source][experiment] = [layout.named[name] for name in fed]
            for segment, levels in layout.levels.items():
                self.levels[segment].update(levels)
        self._stopped = {e.key for e, state in states.items() if state != "running"}
        self.subscribers = lru_cache(maxsize=256)(self._subscribers)
        self.untold = lru_cache(maxsize=256)(self._near_misses)
        """Who is still to hear of a name that nobody reads. Whoever tells them empties it."""

    def _near_misses(self, unread: str) -> dict[Experiment, dict[str, str]]:
        names = alike(unread, tuple(name for track, name in self.fed if track is None and name))
        readers = (e for name in names for e in self.fed[None, name] if e.key not in self._stopped)
        return {e: found for e in readers if (found := e.intake.near_misses([unread]))}

    def _subscribers(self, *sources: Source) -> Subscribers:
        fed = defaultdict[Experiment, list[Value]](list)
        kept = defaultdict[Intake, list[Value]](list)
        for source in sources:
            for intake, values in self._kept[source].items():
                kept[intake] += values
            for experiment, values in self.fed[source].items():
                fed[experiment] += values
        catalogued = not self._catalogued.isdisjoint(kept)
        return Subscribers(fed, sources[0][0], self._stopped, list(kept.items()), catalogued)


def _intake_of(metric: Metric) -> Intake:
    return Intake(Registration.model_construct(key=metric.key, variants=[], metrics=[metric]))
