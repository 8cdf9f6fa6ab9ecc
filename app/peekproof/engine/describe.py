"""Makes an experiment's status. It depends on the log alone, not on the clock."""

from datetime import datetime

from peekproof.engine.analysis import Analysis
from peekproof.engine.experiment import Experiment
from peekproof.engine.steps import with_steps
from peekproof.health.checks import Context
from peekproof.health.counts import Tally
from peekproof.health.doubts import doubt_symptoms
from peekproof.health.grading import checks_of
from peekproof.health.serving import serving_checks
from peekproof.health.silence import silences
from peekproof.looks.hindsight import Doubt
from peekproof.looks.results import Alarm, Arm, Result
from peekproof.timing import DAY, SECOND, from_micros
from peekproof.units.effects import Count
from peekproof.units.layout import Layout
from peekproof.units.pauses import all_paused_since
from peekproof.units.records import Head
from peekproof.verdicts.alarms import alarm_summary, past_alarm_summary
from peekproof.verdicts.serving import serving_of
from peekproof.verdicts.status import Pipeline, Status
from peekproof.verdicts.summary import Situation, summarise
from peekproof.verdicts.verdict import Verdict, decide, grounds_of, rivals_of


def describe(experiment: Experiment, head: Head, analysis: Analysis) -> Status:
    layout, registration = experiment.layout, experiment.registration
    monitor, health = analysis.monitor, analysis.health
    hidden = health.telling() if monitor.blind else set()
    units = dict(zip(registration.variants, health.count(Count.EXPOSED), strict=True))
    staged = _staged_counts(analysis)
    pipeline = _pipeline(layout, head, analysis, staged)
    alarms = [
        Alarm(
            variant=variant,
            metric=metric.key,
            since=from_micros(since),
            summary=past_alarm_summary(metric, variant)
            if head.serves.variant is not None or layout.variants[variant] in head.serves.withdrawn
            else alarm_summary(
                metric, registration.variants[0], variant, None if monitor.blind else figures
            ),
        )
        for metric, variant, since, figures in monitor.alarms()
    ]
    early = bool(layout.min_duration) and not head.duration_passed
    if experiment.rule.calendar:
        early = monitor.is_short(early)
    stopped = head.state != "running"
    ended = stopped and not pipeline.open_units and not health.ahead

    def read(frozen: bool) -> tuple[list[Result], Verdict, str | None, list[Doubt]]:
        results = _masked(monitor.results(frozen=frozen), hidden, units)
        if stopped and not experiment.rule.calendar:
            # A team may have acted on the winner of an earlier release.
            for result in results:
                result.holds_back_win = False
        over = ended or (monitor.finished and not _guardrail_pending(results))
        return results, *decide(registration, results, over=over), monitor.doubts(frozen=frozen)

    results, verdict, winner, doubts = read(frozen=False)
    context = _context(analysis, staged, doubts, verdict, winner, grounds_of(results, winner))
    symptoms = [*health.symptoms(head, context), *silences(layout, head)]
    # Data that a later fault has spoilt can neither overturn a decision nor resize it.
    if spoilt := any(symptom.excused for symptom in symptoms):
        results, verdict, winner, doubts = read(frozen=True)
    segments = [r for r in monitor.segment_results(frozen=spoilt) if r.metric not in hidden]
    grounds = grounds_of(results, winner) if verdict in ("better", "worse") else []
    checks = checks_of(
        [*symptoms, *doubt_symptoms(doubts, {(r.metric, r.variant) for r in grounds})]
    )
    if any(check.state == "fail" for check in checks):
        verdict, winner = "invalid", None
    rivals = rivals_of(registration, results, winner)
    serving = serving_of(head, registration.variants)
    split = [name for name in registration.variants if name not in serving.withdrawn]
    situation = Situation(
        registration,
        verdict,
        winner,
        rivals,
        results + segments,
        checks,
        {(doubt.metric, doubt.variant) for doubt in doubts if doubt.drifted or doubt.contradicted},
        monitor.progress,
        monitor.blind,
        stopped,
        [serving.variant] if serving.variant else split,
        pipeline.open_units,
        alarms,
        too_early=early,
        lifted=any(health.count(Count.WAIT_LIFTED)),
        older=not experiment.rule.calendar,
        lagging=bool(health.ahead),
        outweighed=[(doubt.metric, doubt.variant) for doubt in doubts if doubt.outweighed],
    )
    return Status(
        key=registration.key,
        fingerprint=experiment.registered.fingerprint,
        state=head.state,
        last_event_at=from_micros(head.last_event_at) if head.last_event_at else None,
        verdict=verdict,
        winner=winner,
        rivals=rivals,
        summary=" ".join(filter(None, [summarise(situation), serving.summary])),
        alarms=alarms,
        units=units,
        sample_size=registration.sample_size or 0,
        progress=monitor.progress,
        alpha_spent=monitor.alpha_spent,
        next_look=monitor.next_look,
        estimated_completion=_completion(layout, head, analysis),
        traffic_share=head.share,
        serving=serving,
        results=with_steps(results, layout, head),
        segments=segments,
        health=[*checks, *serving_checks(head)],
        pipeline=pipeline,
    )


def _context(
    analysis: Analysis,
    staged: Tally,
    doubts: list[Doubt],
    verdict: Verdict,
    winner: str | None,
    grounds: list[Result],
) -> Context:
    monitor, registration = analysis.monitor, analysis.registration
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


def _staged_counts(analysis: Analysis) -> Tally:
    """For each metric with stages, the units whose windows have ended, and the zeros among them."""
    counts: Tally = {}
    for position, arms in analysis.monitor.closed():
        counts[Count.REPORTED.of(position)] = [arm.n for arm in arms]
        counts[Count.ZEROS.of(position)] = [arm.n * (not arm.mean) for arm in arms]
    return counts


def _pipeline(layout: Layout, head: Head, analysis: Analysis, staged: Tally) -> Pipeline:
    exposed = sum(analysis.health.count(Count.EXPOSED))
    counters = map(Count.REPORTED.of, layout.windowed)
    closed = (sum(staged.get(counter) or analysis.health.count(counter)) for counter in counters)
    # Once looks have passed the start of a pause, the windows that it cut have no more to give.
    paused = all_paused_since(head, len(layout.variants))
    cut = paused is not None and (
        layout.closes_units or all(head.horizons.get(at, 0) >= paused for at in layout.windowed)
    )
    return Pipeline(
        open_units=0 if cut else exposed - min(closed, default=exposed),
        late_covariates=head.late_covariates,
        late_history=head.late_history,
        waiting_units=head.waiting,
        late_values=sum(analysis.health.count(Count.LATE_VALUES)),
        outside_values=head.outside,
        rejected_events=head.rejected,
        capped={
            metric.key: head.capped.get(position, 0) + analysis.monitor.capped(position)
            for position, metric in enumerate(layout.registration.metrics)
            if metric.cap and not analysis.monitor.blind
        },
    )


def _completion(layout: Layout, head: Head, analysis: Analysis) -> datetime | None:
    if all_paused_since(head, len(layout.variants)) is not None:
        return None
    if head.state != "running" or analysis.monitor.progress >= 1:
        return None
    if head.first_event_at is None or head.last_event_at is None:
        return None
    enrolled = sum(analysis.health.count(Count.PAIRS if layout.paired else Count.EXPOSED))
    elapsed = head.last_event_at - head.first_event_at
    if not enrolled or elapsed < SECOND:
        return None
    enrolling = elapsed * (layout.registration.sample_size or 0) // enrolled
    closing = layout.windows[-1] + layout.grace if layout.windows else 0
    duration = max(
        enrolling + closing,
        layout.registration.least_span(timed=bool(analysis.health.state.periods.counts)),
    )
    return from_micros(head.first_event_at + duration) if duration < 36500 * DAY else None
