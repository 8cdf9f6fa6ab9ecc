"""An experiment that runs inside a program."""

import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime

from peekproof.engine.engine import Engine
from peekproof.engine.experiment import ExperimentHistory
from peekproof.engine.work import new_experiment
from peekproof.errors import InvalidInputError
from peekproof.files.json_aliases import read_aliases
from peekproof.files.json_request import JsonRequest
from peekproof.library.inputs import JsonObject, as_json, one_error, read_plan, read_time
from peekproof.library.results import StatusResult, frozen
from peekproof.planning.plan import freeze
from peekproof.timing import to_micros
from peekproof.units.commands import Stop, Totals
from peekproof.units.links import AliasReceipt
from peekproof.units.receipts import Receipt


class Experiment:
    """An experiment in memory, for one thread. Look at its `status` as often as you like.

    `clock` gives the present, so that a simulation can move time itself.

    >>> score = {"key": "score", "type": "mean", "window": "none"}
    >>> test = Experiment({"variants": ["old", "new"], "metrics": [score], "sample_size": 500})
    >>> test.send([{"unit": 1, "variant": "old", "values": {"score": 0.5}}]).accepted
    1
    >>> test.status.verdict
    'continue'
    """

    @one_error()
    def __init__(
        self, registration: JsonObject, *, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        self._clock = clock
        self._now = self._read_clock()
        plan = freeze(read_plan(registration).registration("experiment"))
        self._engine = Engine(new_experiment(*plan, self._now))
        self._registration = self._engine.experiment.registration

    def send(self, events: JsonObject | Iterable[JsonObject]) -> Receipt:
        """Takes an event or several. Invalid ones are `rejected`, and the others are kept."""
        with one_error():
            if not isinstance(events, Mapping | list | tuple | Iterator):
                kind = type(events).__name__
                raise InvalidInputError(f"Send an event dict or a list of them, not a {kind}.")
            request = JsonRequest(self._engine.experiment, as_json(events), self._catch_up())
            receipt = request.receipt(self._engine.send(request.batch, self._now))
        # A loop that ignores its receipts would otherwise lose events unseen.
        if receipt.errors:
            warnings.warn(f"Events were rejected. {receipt.errors[0]['detail']}", stacklevel=2)
        return receipt

    def link(self, aliases: JsonObject | Iterable[JsonObject]) -> AliasReceipt:
        """Takes an alias or several, as `{"unit": "user-7", "was": "visitor-3"}`: one person."""
        with one_error():
            if self._registration.kind != "independent":
                raise InvalidInputError("Aliases are for events in which a unit has one variant.")
            links = read_aliases(as_json(aliases))
            receipt = AliasReceipt.of(self._engine.link(links, self._catch_up()))
        if receipt.errors:
            warnings.warn(f"Aliases were refused. {receipt.errors[0]['detail']}", stacklevel=2)
        return receipt

    @one_error()
    def send_totals(self, totals: Mapping[str, Mapping[str, JsonObject]]) -> bool:
        """Takes running totals, by metric and then variant. Returns whether they added units."""
        self._engine.experiment.registered.check_takes("totals")
        return self._engine.apply(Totals(json.loads(as_json(totals))), self._catch_up()) is not None

    @one_error()
    def settle(self, through: datetime | str | None = None) -> None:
        """Says that every event up to `through`, by default now, has been sent."""
        now = self._catch_up()
        end = now if through is None else to_micros(read_time(through, "through"))
        self._engine.settle(end, now)

    @one_error()
    def stop(self, reason: str = "") -> None:
        """Closes enrolment. Exposed units still get their values."""
        self._engine.apply(Stop(str(reason)), self._catch_up())

    @property
    def status(self) -> StatusResult:
        self._catch_up()
        return StatusResult.of(self._engine.status, self._registration)

    @property
    def history(self) -> ExperimentHistory:
        """The intervals over time, and the ledger of looks, decisions and actions."""
        self._catch_up()
        history: ExperimentHistory = frozen(ExperimentHistory.of(self._engine.history))
        return history

    def __repr__(self) -> str:
        return repr(self.status)

    def _repr_html_(self) -> str:
        return self.status._repr_html_()

    def _read_clock(self) -> int:
        return to_micros(read_time(self._clock(), "clock()"))

    def _catch_up(self) -> int:
        """Does what a server would have done since the last call. Time never runs backwards."""
        self._now = max(self._now, self._read_clock())
        self._engine.advance(self._now)
        return self._now
