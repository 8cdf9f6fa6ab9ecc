"""A request of JSON events for one experiment, from its body to its receipt."""

from operator import itemgetter

from peekproof.engine.experiment import Experiment
from peekproof.errors import Fault
from peekproof.files.json_events import read_json_events
from peekproof.files.samples import Samples
from peekproof.files.spool import reorder
from peekproof.units.receipts import Receipt, in_order, receipt_of
from peekproof.units.records import Fate


class JsonRequest:
    def __init__(self, experiment: Experiment, body: bytes, now: int) -> None:
        experiment.registered.check_takes("events")
        events = read_json_events(body)
        warnings = []
        if experiment.layout.paired and not experiment.layout.older and events[1:]:
            samples = Samples(experiment.registration)
            if warnings := samples.warnings(events):
                samples.average(events)
        name, order = reorder(events, experiment.registration) or (None, None)
        self._order: list[int] | None = order
        self.batch = experiment.intake.read([events[at] for at in order] if order else events, now)
        for warning in warnings:
            self.batch.warn(warning)
        if name:
            self.batch.warn(
                f"The events are sorted by {name!r:.110}, which would mislead a sequential "
                "test, so they are taken in time order, and ties in a fixed random order."
            )

    def receipt(self, fates: list[Fate]) -> Receipt:
        """Takes the fates of the `batch`."""
        fates, faults = in_order(self.batch, fates)
        if order := self._order:
            faults = [Fault(index=order[f["index"]], detail=f["detail"]) for f in faults]
            faults.sort(key=itemgetter("index"))
        return receipt_of(fates, faults, self.batch.warnings)
