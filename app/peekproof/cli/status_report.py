"""A status as text for the terminal."""

from collections.abc import Iterator
from datetime import datetime

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from peekproof.design.registration import Registration
from peekproof.looks.results import StepShares
from peekproof.verdicts.status import Status
from peekproof.web import advice, figures, wording
from peekproof.web.intervals import rows_of

_COLOURS = {
    "better": "green",
    "safe": "green",
    "worse": "red",
    "invalid": "red",
    "fail": "red",
    "alarm": "red",
    "futile": "magenta",
    "inconclusive": "yellow",
    "warn": "yellow",
}


def label(verdict: str) -> Text:
    return Text(wording.LABELS[verdict], f"bold {_COLOURS.get(verdict, '')}")


def report(registration: Registration, status: Status, now: datetime | None = None) -> Group:
    exposed = ", ".join(f"{name} {units:,}" for name, units in status.units.items())
    span = figures.span_of(registration, status)
    parts: list[RenderableType] = [
        Text.assemble((status.key, "bold"), f" ({status.state}): ", label(status.verdict)),
        *(Text(alarm.summary, "bold red") for alarm in advice.open_alarms(status)),
        advice.summary_after_alarms(status),
        f"Next: {advice.next_step(status, now)}",
        "",
        _results(registration, status),
        "",
        *dict.fromkeys(_notes(registration, status, span)),
        f"Exposed: {exposed}.",
        f"Analysed: {wording.progress(status.progress)} of {status.sample_size:,}. "
        f"Alpha spent: {status.alpha_spent:.2g} of {registration.alpha:g}.",
    ]
    if span:
        parts.append(
            f"Time analysed: {wording.days(span.so_far)}; {wording.days(span.least)} required."
        )
    troubles: list[RenderableType] = [
        Text.assemble(label(check.state), f" ({check.check}): {check.detail}")
        for check in status.health
        if check.state != "pass"
    ]
    return Group(*parts, *(troubles or ["Every health check passes."]))


def _notes(registration: Registration, status: Status, span: figures.Span | None) -> Iterator[str]:
    metrics = {metric.key: metric for metric in registration.metrics}
    for result in status.results:
        metric = metrics[result.metric]
        for plain in figures.plain_figures(metric, result):
            label = "Steps" if isinstance(plain.figures, StepShares) else plain.label
            yield f"{label}: {plain.meaning}"
        if note := figures.measure_note(metric, result):
            yield f"{metric.key}: {note[0].lower()}{note[1:]}."
        if note := figures.adjustment_note(metric, result):
            yield f"{note} of {metric.key}, {result.variant} against the control."
        # The summary already says where closed windows alone are used.
        if note := figures.one_end_note(metric, result, span):
            yield note


def _results(registration: Registration, status: Status) -> Table:
    titles = ("Metric", "Variant", "Control", "Treatment", "Change", "Interval", "Verdict")
    columns = [Column(title, overflow="fold") for title in titles]
    table = Table(*columns, box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for metric in registration.metrics:
        results = [result for result in status.results if result.metric == metric.key]
        for row in rows_of(metric, results) if results else ():
            result = row.result
            table.add_row(
                metric.key if metric.role == "primary" else f"{metric.key} ({metric.role})",
                result.variant,
                *(wording.level(arm.mean, metric) for arm in (result.control, result.treatment)),
                row.estimate or wording.UNKNOWN,
                row.span or wording.UNKNOWN,
                label("invalid" if status.verdict == "invalid" else result.verdict),
            )
            for plain in figures.plain_figures(metric, result):
                arms = plain.figures.control, plain.figures.treatment
                levels = (wording.level(arm.mean, metric) for arm in arms)
                table.add_row(
                    f"  {plain.label[0].lower()}{plain.label[1:]}", "", *levels, style="dim"
                )
    return table
