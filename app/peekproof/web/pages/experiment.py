"""One experiment: its verdict first, and then the evidence."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from peekproof.api.routing import TheExperiment, TheService, is_current
from peekproof.design.metric import Metric
from peekproof.engine.experiment import Experiment
from peekproof.engine.inflow import inflows_of
from peekproof.engine.outlook import Outlook, outlook_of
from peekproof.health.periods import PERIOD, Periods
from peekproof.looks.results import LedgerEntry, Result
from peekproof.timing import from_micros, to_micros
from peekproof.units.horizons import is_behind
from peekproof.units.records import Head
from peekproof.verdicts.status import Status
from peekproof.web import advice
from peekproof.web.charts import Story, by_age
from peekproof.web.figures import lead_of, span_of
from peekproof.web.intervals import IntervalRow, rows_of
from peekproof.web.plan_faults import for_form
from peekproof.web.rendering import render
from peekproof.web.routing import PageRoute, tag_of
from peekproof.web.snippet import key_in_a_shell, snippet
from peekproof.web.spreadsheet import results_csv
from peekproof.web.visitors import is_local, origin_of, readers

router = APIRouter(prefix="/experiments", route_class=PageRoute)

_LEDGER_LINES = 200


@router.get("/{key}", dependencies=[Depends(readers)])
def show_experiment(
    request: Request,
    service: TheService,
    experiment: TheExperiment,
    chart: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    view, now = service.reader.view(experiment), datetime.now(UTC)
    labels = service.reader.labels([experiment.key])[experiment.key]
    # Silence changes the advice, with no new entry in the log.
    tag = tag_of(experiment.registered_at, view.seq, labels, f"{now:%Y%m%d%H}")
    if is_current(request, tag):
        return Response(status_code=304)
    status, registration = view.status, experiment.registration
    history = service.reader.history(experiment, view)
    metrics = {metric.key: metric for metric in registration.metrics}
    deciding = {at: r for at, r in enumerate(status.results) if r.role != "secondary"}
    chosen = chart if chart in deciding else lead_of(status)
    result, analysed = deciding[chosen], round(status.progress * status.sample_size)
    story = Story(experiment, metrics[result.metric], result, history, analysed)
    ledger = [entry for entry in history if isinstance(entry, LedgerEntry)]
    # One look has no path to draw, and before it nothing may be shown.
    charted = not experiment.rule.blind and result.p_value is not None
    head, analysis = service.reader.analysis(experiment)
    curves = analysis.monitor.curves(list(metrics).index(result.metric))
    periods, tables = analysis.health.state.periods, _tables(metrics, status.results)
    # Old exposures that have only now arrived give no pace for the days to come.
    current = not advice.is_old(from_micros(max(periods.latest, default=0)), now)
    behind = _is_behind(experiment, head, periods, now)
    key = key_in_a_shell(
        service.settings, admin=request.state.role == "admin", local=is_local(request)
    )
    return render(
        request,
        "experiment.html",
        status=status,
        registered=experiment.registered,
        registration=registration,
        labels=labels,
        alarms=advice.open_alarms(status),
        summary=advice.summary_after_alarms(status),
        next_step=advice.next_step(status, now, behind=behind),
        to_withdraw=advice.to_withdraw(status),
        gain=_gain(status, tables),
        outlook=_outlook(experiment, status, periods, ledger) if current and not behind else None,
        due=None if periods.counts or advice.has_gone_silent(status, now) else _due(status, now),
        inflows=inflows_of(experiment.layout, head, analysis),
        unused=not (head.units or head.last_event_at),
        resumable=bool(periods.counts and experiment.rule.calendar),
        curves=by_age(metrics[result.metric], registration.variants, curves),
        span=span_of(registration, status),
        stop=next((entry for entry in ledger[::-1] if entry.kind == "stop"), None),
        analysed=analysed,
        results=tables,
        segments=_tables(metrics, status.segments),
        one_look=experiment.rule.blind,
        deciding=deciding,
        chosen=chosen,
        charts=(story.interval(), story.statistic()) if charted else None,
        ledger=ledger[: -_LEDGER_LINES - 1 : -1],
        ledger_size=len(ledger),
        cautions=[for_form(warning) for warning in experiment.registered.plan.warnings],
        snippet=snippet(registration, origin_of(request), key),
        tag=tag,
    )


@router.get("/{key}/results.csv", dependencies=[Depends(readers)])
def download_results(service: TheService, experiment: TheExperiment) -> Response:
    return Response(
        results_csv(service.reader.view(experiment).status),
        headers={"Content-Disposition": f'attachment; filename="{experiment.key}.csv"'},
        media_type="text/csv",
    )


def _outlook(
    experiment: Experiment, status: Status, periods: Periods, ledger: list[LedgerEntry]
) -> Outlook | None:
    """None where no decision is on its way, as nobody new is being compared."""
    treatments = experiment.registration.variants[1:]
    split = not status.serving.variant and any(advice.is_served(status, v) for v in treatments)
    if not (
        status.state == "running"
        and status.verdict == "continue"
        and split
        and status.traffic_share
    ):
        return None
    changes = (to_micros(entry.at) for entry in ledger if entry.kind in ("traffic", "serve"))
    return outlook_of(experiment, periods, max(changes, default=0))


def _is_behind(experiment: Experiment, head: Head, periods: Periods, now: datetime) -> bool:
    if not (experiment.rule.calendar and periods.counts):
        return False
    return is_behind(experiment.layout, head, min(periods.counts) * PERIOD, to_micros(now))


def _gain(status: Status, tables: list[list[IntervalRow]]) -> IntervalRow | None:
    """The winner's size, in the form that the table and the list give it."""
    lead = status.results[lead_of(status)]
    rows = (row for table in tables for row in table if row.result is lead and row.bar)
    return next(rows, None) if status.winner else None


def _due(status: Status, now: datetime) -> datetime | None:
    due = status.estimated_completion
    return due if due and due > now else None


def _tables(metrics: dict[str, Metric], results: list[Result]) -> list[list[IntervalRow]]:
    """Each metric's rows, with the metrics that decide first."""
    grouped: dict[str, list[Result]] = {}
    for result in sorted(results, key=lambda r: (r.role != "primary", r.role == "secondary")):
        grouped.setdefault(result.metric, []).append(result)
    return [rows_of(metrics[key], group) for key, group in grouped.items()]
