"""Prometheus metrics. Every label has a fixed set of values: none names an experiment."""

import os
from collections.abc import Iterator

from prometheus_client import REGISTRY, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from peekproof.store import experiments
from peekproof.store.database import OUTAGES, Database
from peekproof.timing import SECOND, wall_clock
from peekproof.units.receipts import Receipt
from peekproof.units.records import Fate

_events = Counter("peekproof_events", "Events answered, by what became of them.", ["fate"])
_by_fate = [_events.labels(fate.name.lower()) for fate in Fate]
ignored_events = _events.labels("ignored")

aliases = Counter("peekproof_aliases", "Links between ids, by what became of them.", ["fate"])

commit_seconds = Histogram(
    "peekproof_commit_seconds",
    "Time to commit a group of requests' events, with the wait for locks.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
)
committed_requests = Counter("peekproof_committed_requests", "Requests that shared those commits.")
failed_commits = Counter("peekproof_failed_commits", "Commits of events that failed.")
background_failures = Counter("peekproof_background_failures", "Background jobs that failed.")
deferred_exposures = Counter(
    "peekproof_deferred_exposures", "Assignments answered before their exposure was stored."
)
lost_exposures = Counter("peekproof_lost_exposures", "Exposures that could never be stored.")
unread_assignments = Counter(
    "peekproof_unread_assignments", "Assignments made by the hash, as the database gave no answer."
)
wrong_keys = Counter("peekproof_wrong_keys", "Requests with an unknown or revoked API key.")
errors = Counter("peekproof_http_errors", "Problem replies, by status code.", ["status"])
for _status in (500, 503):
    errors.labels(_status)  # An alert on a rise needs the series to start at zero.


def counted(receipt: Receipt) -> Receipt:
    counts = receipt.after_stop, receipt.duplicates, receipt.accepted, receipt.conflicts
    for fate, count in enumerate((*counts, receipt.rejected)):
        if count:
            _by_fate[fate].inc(count)
    return receipt


def render(database: Database) -> bytes:
    # Workers write their counts to files in that folder, so that any of them can give the sums.
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    counts = MultiProcessCollector(None, folder) if folder else REGISTRY  # type: ignore[no-untyped-call]
    return generate_latest(counts) + generate_latest(_Stored(database))


class _Stored(Collector):
    """What the database says, which is the same from every replica."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        try:
            with self._database.read() as connection:
                census = experiments.census(connection)
        except OUTAGES:
            census = None
        yield GaugeMetricFamily(
            "peekproof_database_up", "Whether the database answers.", census is not None
        )
        if census is None:
            return
        counts = GaugeMetricFamily(
            "peekproof_experiments", "Registered experiments.", labels=["state", "verdict"]
        )
        now, lag = wall_clock(), 0
        for state, verdict, count, wake in census:
            counts.add_metric([state, verdict], count)
            lag = max(lag, now - (wake or now))
        yield counts
        yield GaugeMetricFamily(
            "peekproof_clock_lag_seconds", "How overdue the oldest timed work is.", lag / SECOND
        )
