"""Joins the results and the health checks into a verdict. Each depends on the other."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from peekproof.design.registration import Registration
from peekproof.engine.analysis import Analysis
from peekproof.engine.experiment import Experiment
from peekproof.health.checks import Context
from peekproof.health.counts import Tally
from peekproof.health.direction import backward_metrics
from peekproof.health.doubts import doubt_symptoms
from peekproof.health.grading import Symptom, checks_of
from peekproof.health.silence import silences
from peekproof.health.state import Check
from peekproof.health.traces import traces
from peekproof.looks.hindsight import Doubt
from peekproof.looks.results import Arm, Result
from peekproof.units.records import Head
from peekproof.verdicts.verdict import Verdict, decide, grounds_of, treatments_of, undermined_by


class Judgement(NamedTuple):
    results: list[Result]
    verdict: Verdict
    winner: str | None
    doubts: list[Doubt]
    segments: list[Result]


def judgement_of(
    experiment: Experiment, head: Head, analysis: Analysis, staged: Tally, open_units: int
) -> tuple[Judgement, list[Check]]:
    """The judgement once the health checks have had their say, and those checks."""
    judge = partial(_judge, experiment, head, analysis, open_units)
    judged = judge(frozen=False)
    symptoms = [
        *analysis.health.symptoms(head, _context(analysis, staged, judged)),
        *silences(experiment.layout, head),
        *backward_metrics(experiment.registration),
    ]
    # Data that a later fault has spoilt can neither overturn a decision nor resize it.
    if any(symptom.excused for symptom in symptoms):
        judged = judge(frozen=True)
    decisive = judged.verdict in ("better", "worse")
    grounds = grounds_of(judged.results, judged.winner) if decisive else []
    symptoms += doubt_symptoms(judged.doubts, {(r.metric, r.variant) for r in grounds})
    layout, health, monitor = experiment.layout, analysis.health, analysis.monitor
    symptoms += traces(layout, experiment.rule, head, health, monitor, judged.results)
    checks = checks_of(_weighed(symptoms, experiment.registration, judged))
    if any(check.state == "fail" for check in checks):
        judged = judged._replace(verdict="invalid", winner=None)
    return judged, checks


def _weighed(
    symptoms: list[Symptom], registration: Registration, judged: Judgement
) -> list[Symptom]:
    """Tells each what it undermines: any that it has a part in, of those that all do together."""
    doubted = {claim for each in symptoms if each.holds[-1] for claim in each.doubted}
    treatments = treatments_of(registration, judged.results)
    names = undermined_by(doubted, treatments, judged.verdict, judged.winner)
    claims = [(r.metric, r.variant, r.verdict) for r in judged.results if r.variant in names]
    return [
        replace(each, undermines=tuple(claim[1] for claim in claims if claim in each.doubted))
        for each in symptoms
    ]


def _judge(
    experiment: Experiment, head: Head, analysis: Analysis, open_units: int, *, frozen: bool
) -> Judgement:
    """By the results alone. `frozen` is as for `Monitor.results`."""
    monitor, health = analysis.monitor, analysis.health
    hidden = health.telling() if monitor.blind else set()
    results = _masked(monitor.results(frozen=frozen), hidden, analysis.exposed)
    stopped, registration = head.state != "running", experiment.registration
    if stopped and experiment.layout.older:
        # A team may have acted on the winner of an earlier release.
        for result in results:
            result.holds_back_win = False
    ended = stopped and not open_units and not health.ahead
    over = ended or (monitor.finished and not _guardrail_pending(results))
    dropped = head.serves.named(registration.variants)[1] if experiment.rule.drops_withdrawn else []
    verdict, winner = decide(registration, results, over=over, withdrawn=dropped)
    segments = [r for r in monitor.segment_results(frozen=frozen) if r.metric not in hidden]
    return Judgement(results, verdict, winner, monitor.doubts(frozen=frozen), segments)


def _context(analysis: Analysis, staged: Tally, judged: Judgement) -> Context:
    monitor, registration = analysis.monitor, analysis.registration
    results, verdict, winner, doubts, _ = judged
    grounds = grounds_of(results, winner)
    decided = [result.decision.units for result in grounds if result.decision]
    if verdict == "inconclusive":
        decided = [registration.sample_size or 0] * monitor.finished
    settled = verdict != "continue" and analysis.health.mended
    claimed = {(r.metric, r.variant) for r in grounds if r.verdict in ("better", "worse", "safe")}
    upheld = {(doubt.metric, doubt.variant) for doubt in doubts if doubt.upheld}
    return Context(
        staged,
        monitor.blind,
        max(decided, default=None) if settled else None,
        upheld=bool(claimed) and claimed <= upheld,
        winner=registration.variants.index(winner) if winner else None,
    )


def _masked(results: list[Result], hidden: set[str], exposed: dict[str, int]) -> list[Result]:
    """A hidden metric that decides keeps its rows, with the counts of all exposed units."""
    control = next(iter(exposed.values()))
    for result in results:
        if result.metric in hidden:
            result.control = Arm(n=control, mean=None)
            result.treatment = Arm(n=exposed[result.variant], mean=None)
            result.span_days = None
    return [r for r in results if r.metric not in hidden or r.role != "secondary"]


def _guardrail_pending(results: list[Result]) -> bool:
    """Whether a gain only awaits a guardrail whose own final look is still to come."""
    gaining = {r.variant for r in results if r.role == "primary" and r.verdict == "better"}
    return any(
        r.role == "guardrail" and r.verdict == "continue" and r.variant in gaining for r in results
    )
