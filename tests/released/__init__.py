"""Databases made by past releases. `python -m tests.released` adds this release's."""

from hashlib import sha256

from peekproof.service.recorder import events_job
from peekproof.timing import DAY, from_micros
from peekproof.units.commands import Settle, Totals
from peekproof.units.event import Event
from peekproof.units.outcomes import ArmTotals

START = 1_800_000_000_000_000
SIZE = 600
FIRST_PART, THE_REST = range(80), range(80, 900)
VARIANTS = ["control", "green"]

_RATE = {"key": "purchase", "type": "binary", "window": "none", "mde": {"absolute": 0.1}}
_SPEND = {"key": "spend", "type": "mean", "window": "none"}
PLANS = {
    "anytime": {"metrics": [_RATE, _SPEND]},
    "group-sequential": {"metrics": [_RATE], "method": {"type": "group_sequential"}},
    "mixture": {"metrics": [_RATE], "method": {"type": "mixture"}},
    "bayesian": {"metrics": [_RATE], "method": {"type": "bayesian", "prior_sd": 0.1}},
    "fixed": {"metrics": [_RATE], "method": {"type": "fixed"}},
    "windowed": {"metrics": [_SPEND | {"window": "P1D", "cap": [0, 50]}]},
    "paired": {"metrics": [_RATE], "design": "paired"},
    "totals": {"metrics": [_RATE], "source": "totals"},
}


def _event(unit, arm):
    # A hash, because no library promises the same random numbers for ever.
    draws = sha256(f"{unit} {arm}".encode()).digest()
    bought = draws[0] < (60, 100)[arm]
    values = {"purchase": bought, "spend": bought * draws[1] / 4}
    return Event(unit, VARIANTS[arm], values, from_micros(START), id=1)


def feed(recorder, experiment, units):
    """Sends those units, and returns what became of their events."""
    paired = experiment.registration.paired
    events = [_event(unit, arm) for unit in units for arm in ((0, 1) if paired else (unit % 2,))]
    if experiment.registration.source == "totals":
        arms = zip(VARIANTS, (0.24, 0.36), strict=True)
        totals = {
            name: ArmTotals(
                n=units.stop // 2, mean=round(units.stop // 2 * rate) / (units.stop // 2)
            )
            for name, rate in arms
        }
        recorder.apply(experiment, Totals({"purchase": totals}))
        return []
    return recorder.record([events_job(experiment, experiment.intake.read(events, START))])[0]


def finish(recorder, experiments):
    for experiment in experiments:
        feed(recorder, experiment, THE_REST)
    recorder.clock = lambda: START + 2 * DAY
    for experiment in experiments:
        while recorder.tick(experiment):
            pass
        if experiment.rule.calendar and experiment.layout.windows:
            recorder.apply(experiment, Settle(recorder.clock()))


def outcome(status):
    """What a later release must reproduce."""
    results = [
        {
            "verdict": result.verdict,
            "n": [result.control.n, result.treatment.n],
            "decided at": result.decision and result.decision.units,
            "p": result.p_value and round(result.p_value, 6),
        }
        for result in status.results
    ]
    return {"fingerprint": status.fingerprint, "verdict": status.verdict, "results": results}
