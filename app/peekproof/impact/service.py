"""Keeps what a report needs of every experiment, and reads again only those that have changed."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time

from peekproof.engine.experiment import Experiment
from peekproof.errors import InvalidInputError, NotFoundError
from peekproof.impact import statements
from peekproof.impact.report import Impact, Period, impact_of
from peekproof.impact.trials import Trial, trial_of
from peekproof.service.reader import Reader
from peekproof.store import experiments
from peekproof.store.database import Database
from peekproof.timing import DAY, to_micros


class Programme:
    """It goes by the stored snapshots, which trail events by about a second."""

    def __init__(self, database: Database, reader: Reader) -> None:
        self._database, self._reader = database, reader
        self._known: dict[Experiment, tuple[int, Trial | None]] = {}

    def trials(self) -> list[Trial]:
        """Of the experiments that have had data, newest first."""
        with self._database.read() as connection:
            seqs = {row.key: row.seq for row in experiments.listed(connection)}
        known = {e: self._known.get(e, (-1, None)) for e in self._reader.experiments(list(seqs))}
        if stale := {e.id: e for e, (seq, _) in known.items() if seq != seqs[e.key]}:
            with self._database.read() as connection:
                for id, head, status in statements.states(connection, list(stale)):
                    # The id of one that was just deleted may be another's by now.
                    if (experiment := stale[id]).registered_at == head.registered_at:
                        trial = trial_of(experiment.registration, head, status)
                        known[experiment] = seqs[experiment.key], trial
        self._known = known
        return [trial for _, trial in known.values() if trial]


def report(trials: Sequence[Trial], metric: str, start: str, end: str) -> Impact:
    """`start` and `end` are as a request gives them, and either may be empty."""
    period = Period(_moment("from", start, 0), _moment("to", end, DAY))
    if period.start is not None and period.end is not None and period.end <= period.start:
        raise InvalidInputError("`to` must not be before `from`.")
    if trials and not any(metric in trial.metrics for trial in trials):
        keys = sorted({key for trial in trials for key in trial.metrics})
        raise NotFoundError(
            f"No experiment with data has a metric {metric!r}. They have {keys!r:.1000}."
        )
    return impact_of(trials, metric, period)


def _moment(name: str, text: str, into_day: int) -> int | None:
    if not text:
        return None
    with suppress(ValueError):
        return to_micros(datetime.combine(date.fromisoformat(text), time())) + into_day
    with suppress(ValueError):
        return to_micros(datetime.fromisoformat(text))
    raise InvalidInputError(
        f"For `{name}`, write a date such as 2027-01-31, or a time such as 2027-01-31T09:00:00Z. "
        "In an address, a zone's + is written %2B."
    )
