"""Answers questions about experiments. It changes nothing, and any thread may call it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, Literal

import msgspec
from sqlalchemy import Connection, Row

from peekproof.design.fields import KEY_PATTERN
from peekproof.engine.analysis import Analysis
from peekproof.engine.describe import describe
from peekproof.engine.experiment import Experiment, Unreadable
from peekproof.errors import NotFoundError
from peekproof.looks.results import History
from peekproof.service.attention import Attention, attention_of
from peekproof.store import controls, experiments, journal
from peekproof.store.database import Database
from peekproof.units.records import Head, State
from peekproof.verdicts.notices import Headline, notices_of
from peekproof.verdicts.status import Status

NO_STATUS = b"null"
_ROWS_AT_ONCE = 500

Selection = Literal["attention", "running", "decided"]
_Rows = Sequence[Row[*tuple[Any, ...]]]


@dataclass(frozen=True, slots=True)
class View:
    """An experiment as of one log entry."""

    seq: int
    status_json: bytes
    snapshot_seq: int
    recent: History = field(default_factory=list)
    """The history since the snapshot, which is not stored yet."""

    @property
    def status(self) -> Status:
        return Status.model_validate_json(self.status_json)


@dataclass(frozen=True, slots=True)
class Listed:
    """A row of a list. Its parts stay JSON, because parsing hundreds would be most of the work."""

    key: str
    state: State
    registered_json: str
    status_json: bytes
    """`NO_STATUS` if a newer release registered it."""


class Reader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.known: dict[str, Experiment] = {}
        """Each registration is read once, until `forget`."""
        self._finding = Lock()
        self.unreadable: list[Unreadable] = []
        """Those that `unarchived` last left out."""
        self._unreadable: dict[str, Unreadable] = {}
        self.with_news: set[Experiment] = set()
        """Those of which a view has shown what no webhook has announced yet."""
        self._views: dict[Experiment, View] = {}
        self._attention: dict[str, tuple[int, Attention]] = {}

    def experiment(self, key: str) -> Experiment:
        if KEY_PATTERN.fullmatch(key) and (found := self.experiments([key])):
            return found[0]
        if key in self._unreadable:
            raise self._unreadable[key].refusal()
        raise NotFoundError(
            f"No experiment is registered as {key!r:.120}. GET /v1/experiments lists them, and a "
            "POST to it registers one."
        )

    def experiments(self, keys: Sequence[str]) -> list[Experiment]:
        """Leaves out any that a newer release registered."""
        if unknown := [k for k in keys if k not in self.known and k not in self._unreadable]:
            with self._finding, self._database.read() as connection:
                for experiment in experiments.find(connection, unknown):
                    if isinstance(experiment, Unreadable):
                        self._unreadable[experiment.key] = experiment
                    else:
                        self.known.setdefault(experiment.key, experiment)
        return [found for key in keys if (found := self.known.get(key))]

    def forget(self, key: str, unless_registered_at: int | None = None) -> None:
        """For a registration that was replaced or deleted. The lock outwaits a read of it."""
        with self._finding:
            self._unreadable.pop(key, None)
            if (known := self.known.get(key)) and known.registered_at != unless_registered_at:
                del self.known[key]
                self._views.pop(known, None)
                self._attention.pop(key, None)

    def unarchived(self) -> list[Experiment]:
        with self._database.read() as connection:
            keys = experiments.unarchived_keys(connection)
        found = self.experiments(keys)
        self.unreadable = [self._unreadable[key] for key in keys if key in self._unreadable]
        return found

    def view(self, experiment: Experiment) -> View:
        """Holds every event that any replica had acknowledged when it was called."""
        with self._database.read() as connection:
            view = self._views.get(experiment)
            if view and view.seq == journal.latest_seq(connection, experiment.id):
                return view
            seq, head, snapshot = journal.current(connection, experiment)
        journal.check_registered(experiment, head)
        if snapshot.backlog:
            analysis, recent = snapshot.fold(experiment)
            status = describe(experiment, head, analysis)
            view = View(seq, status.model_dump_json().encode(), snapshot.seq, recent)
            before = Headline.model_validate_json(snapshot.status)
            if any(notices_of(before, status, experiment.registered.registered_at)):
                self.with_news.add(experiment)
        else:
            view = View(snapshot.seq, snapshot.status, snapshot.seq)
        self._views[experiment] = view
        return view

    def analysis(self, experiment: Experiment) -> tuple[Head, Analysis]:
        """For what a status does not hold. It is as fresh as `view`, and is not kept."""
        with self._database.read() as connection:
            _, head, snapshot = journal.current(connection, experiment)
        journal.check_registered(experiment, head)
        return head, snapshot.fold(experiment)[0]

    def labels(self, keys: Sequence[str]) -> dict[str, controls.Labels]:
        with self._database.read() as connection:
            return controls.labels(connection, keys)

    def history(self, experiment: Experiment, view: View | None = None) -> History:
        view = view or self.view(experiment)
        with self._database.read() as connection:
            return (
                journal.stored_history(connection, experiment.id, view.snapshot_seq) + view.recent
            )

    def page(
        self,
        offset: int,
        limit: int,
        *,
        state: str | None = None,
        verdict: str | None = None,
        search: str | None = None,
        selection: Selection | None = None,
        urgent_first: bool = False,
    ) -> tuple[list[Listed], int]:
        """Some of the matching experiments, newest first, and how many match.

        `selection` and `urgent_first` go by the stored snapshots, which trail the log by about a
        second: analysing the backlogs of every page would make a list slow.
        """
        if search and not search.isprintable():
            return [], 0
        with self._database.read() as connection:
            rows = experiments.listed(connection, state, verdict, search)
            if urgent_first or selection:
                rows = _selected(rows, selection, self._attention_of(connection, rows))
        keys = [
            key
            for key, backlog, *_ in rows
            if not (verdict and backlog)
            or (msgspec.json.decode(self._status_json(key)) or {}).get("verdict") == verdict
        ]
        shown = keys[offset : offset + limit]
        self.experiments(shown)
        with self._database.read() as connection:
            stored = experiments.documents(connection, shown)
        return [
            Listed(
                key,
                row.state,
                row.document,
                self._status_json(key, row.seq)
                if row.backlog or key not in self.known
                else row.status,
            )
            for key, row in ((key, stored[key]) for key in shown if key in stored)
        ], len(keys)

    def _attention_of(self, connection: Connection, rows: _Rows) -> dict[str, Attention]:
        """Of the running experiments. It reads only the snapshots that have changed."""
        running = {key: seq for key, _, seq, state, _ in rows if state == "running"}
        known = self._attention
        stale = [key for key, seq in running.items() if key not in known or known[key][0] != seq]
        for start in range(0, len(stale), _ROWS_AT_ONCE):
            some = experiments.documents(connection, stale[start : start + _ROWS_AT_ONCE])
            for key, row in some.items():
                known[key] = running[key], attention_of(row.status)
        return {key: known[key][1] for key in running}

    def _status_json(self, key: str, seq: int | None = None) -> bytes:
        """Given the latest `seq`, a view that is up to date costs no query."""
        if not self.experiments([key]):
            return NO_STATUS
        experiment = self.known[key]
        view = self._views.get(experiment)
        return (view if view and view.seq == seq else self.view(experiment)).status_json


def _selected(rows: _Rows, selection: Selection | None, attention: dict[str, Attention]) -> _Rows:
    """With those that most need attention first."""
    match selection:
        case "attention":
            rows = [row for row in rows if attention.get(row.key)]
        case "running":
            rows = [row for row in rows if row.state == "running"]
        case "decided":
            rows = [row for row in rows if row.verdict not in ("continue", "invalid")]
    return sorted(rows, key=lambda row: -attention.get(row[0], 0))
