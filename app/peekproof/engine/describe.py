"""Makes an experiment's status. It depends on the log alone, not on the clock."""

from datetime import datetime

from peekproof.engine.analysis import Analysis
from peekproof.engine.experiment import Experiment
from peekproof.engine.judgement import judgement_of
from peekproof.engine.steps import with_steps
from peekproof.health.counts import Tally
from peekproof.health.serving import serving_checks
from peekproof.looks.monitor import Monitor
from peekproof.looks.results import Alarm
from peekproof.timing import DAY, SECOND, from_micros
from peekproof.units.effects import Count
from peekproof.units.layout import Layout
from peekproof.units.pauses import all_paused_since
from peekproof.units.records import Head
from peekproof.verdicts.alarms import alarm_summary, collapse_summary, past_alarm_summary
from peekproof.verdicts.serving import serving_of
from peekproof.verdicts.status import Pipeline, Status
from peekproof.verdicts.summary import Situation, summarise
from peekproof.verdicts.verdict import rivals_of


def describe(experiment: Experiment, head: Head, analysis: Analysis) -> Status:
    layout, registration, monitor = experiment.layout, experiment.registration, analysis.monitor
    staged = _staged_counts(analysis)
    pipeline = _pipeline(layout, head, analysis, staged)
    judged, checks = judgement_of(experiment, head, analysis, staged, pipeline.open_units)
    results, verdict, winner, doubts, segments = judged
    alarms, serving = _alarms(layout, head, monitor), serving_of(head, registration.variants)
    rivals = [r for r in rivals_of(registration, results, winner) if r not in serving.withdrawn]
    split = [name for name in registration.variants if name not in serving.withdrawn]
    early = bool(layout.min_duration) and not head.duration_passed
    situation = Situation(
        registration=registration,
        verdict=verdict,
        winner=winner,
        rivals=rivals,
        results=results + segments,
        health=checks,
        drifted={(d.metric, d.variant) for d in doubts if d.drifted or d.contradicted},
        progress=monitor.progress,
        blind=monitor.blind,
        stopped=head.state != "running",
        served=[serving.variant] if serving.variant else split,
        open_units=pipeline.open_units,
        alarms=alarms,
        withdrawn=serving.withdrawn,
        too_early=early if layout.older else monitor.is_short(early),
        lifted=any(analysis.health.count(Count.WAIT_LIFTED)),
        older=layout.older,
        lagging=bool(analysis.health.ahead),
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
        units=analysis.exposed,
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


def _alarms(layout: Layout, head: Head, monitor: Monitor) -> list[Alarm]:
    names, alarms = layout.registration.variants, []
    for watch, treatment, since in monitor.alarms():
        metric, variant = watch.metric, names[treatment]
        if head.serves.variant is not None or treatment in head.serves.withdrawn:
            summary = past_alarm_summary(metric, variant)
        elif watch.has_collapsed(treatment):
            summary = collapse_summary(metric, names[0], variant)
        else:
            figures = None if monitor.blind else watch.figures(treatment)
            summary = alarm_summary(metric, names[0], variant, figures)
        alarms.append(
            Alarm(variant=variant, metric=metric.key, since=from_micros(since), summary=summary)
        )
    return alarms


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
