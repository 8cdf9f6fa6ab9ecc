"""Figures and verdicts as people read them, on a page or in a terminal."""

import re
from datetime import UTC, datetime
from math import floor, log10

from peekproof.design.fields import duration_micros
from peekproof.design.metric import Effect, Metric, QuantileCap
from peekproof.design.reach import Layer
from peekproof.looks.results import Interval
from peekproof.timing import DAY, HOUR, SECOND
from peekproof.verdicts.summary import format_change

UNKNOWN = "–"

LABELS = {
    "better": "Better",
    "worse": "Worse",
    "safe": "Safe",
    "futile": "Futile",
    "inconclusive": "Inconclusive",
    "continue": "No decision yet",
    "invalid": "Invalid",
    "pass": "Healthy",
    "warn": "Warning",
    "fail": "Failing",
    "alarm": "Alarm",
    "undecided": "No decision",
}
METHODS = {
    "anytime": "Anytime",
    "group_sequential": "Group sequential",
    "mixture": "Mixture",
    "bayesian": "Bayesian",
    "fixed": "Fixed horizon",
}
SPENDINGS = {
    "obrien_fleming": "O'Brien-Fleming",
    "pocock": "Pocock",
    "kim_demets": "Kim-DeMets",
    "hwang_shih_decani": "Hwang-Shih-DeCani",
}


def whole(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def figure(value: float | None, digits: int = 4) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.{digits}g}"


def percent(share: float | None, digits: int = 3) -> str:
    return UNKNOWN if share is None else figure(share * 100, digits) + "%"


def progress(share: float) -> str:
    """Rounded down, so that 100% is never shown early."""
    return f"{int(round(share * 100, 9)):,}%"


def p_value(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return "p < 0.0001" if value < 0.0001 else f"p = {value:.3g}"


def moment(at: datetime | None) -> str:
    return UNKNOWN if at is None else f"{at.day} {at:%b %Y, %H:%M} UTC"


def date(at: datetime) -> str:
    """With its year only where that could be mistaken."""
    far = abs(at - datetime.now(UTC)).days > 180
    return f"{at.day} {at:%b}" + f" {at.year}" * far


def date_span(*moments: datetime) -> str:
    first, last = date(min(moments)), date(max(moments))
    day, _, month = first.partition(" ")
    return (
        last if first == last else f"{day}–{last}" if last.endswith(month) else f"{first} – {last}"
    )


def entry(detail: str) -> str:
    """A ledger's line, without the digits that only a program needs."""
    detail = re.sub(r"\b([0-9a-f]{12})[0-9a-f]{52}\.", r"\1…", detail)
    settled = r"(?<=^All events through )[\dT:.-]+\+00:00"
    return re.sub(settled, lambda at: moment(datetime.fromisoformat(at[0])), detail)


def duration(text: str) -> str:
    micros = duration_micros(text)
    for size, name in ((DAY, "day"), (HOUR, "hour"), (60 * SECOND, "minute")):
        if micros and micros % size == 0:
            return f"{micros // size:,} {name}{'s' * (micros != size)}"
    return f"{micros / SECOND:g} s"


def days(count: float) -> str:
    """Rounded down, so that a week is never claimed early."""
    count = floor(round(count * 10, 6)) / 10
    return f"{count:,g} day{'s' * (count != 1)}"


def part_of(layer: Layer) -> str:
    return " to ".join(percent(end, 6) for end in layer.range)


def cap(ends: list[float | None] | QuantileCap) -> str:
    if isinstance(ends, QuantileCap):
        return f"the {percentile(ends.quantile)} of the values that are not 0"
    named = zip(ends, ("least", "most"), strict=True)
    return " and ".join(f"{figure(end, 6)} at {side}" for end, side in named if end is not None)


def level(mean: float | None, metric: Metric) -> str:
    """A variant's own rate or mean."""
    if metric.is_binary:
        return f"{mean:.2%}" if mean and mean >= 0.01 else percent(mean)
    return f"{mean:,.2f}" if mean and 1 <= abs(mean) < 1e5 else figure(mean)


def percentile(share: float) -> str:
    return "median" if share == 0.5 else f"p{share * 100:.6g}"


def change(difference: float, metric: Metric) -> str:
    return format_change(metric, difference) + unit_of(metric)


def unit_of(metric: Metric) -> str:
    return " pts" if metric.is_binary else ""


def effect(size: Effect, metric: Metric) -> str:
    if size.absolute is None:
        return percent(size.relative)
    return figure(size.absolute * (100 if metric.is_binary else 1)) + unit_of(metric)


def lift(share: float) -> str:
    """With the digits to show on which side of zero it lies."""
    size = abs(share) * 100
    if size and not 1e-4 <= size < 1e6:
        return f"{share * 100:+.2g}%"
    return f"{share:+,.{max(1, -floor(log10(size or 1)))}%}"


def lift_span(interval: Interval, metric: Metric) -> str:
    low, high = (None if end is None else lift(end) for end in (interval.lower, interval.upper))
    return span(low, high, sign=metric.sign)


def difference_span(interval: Interval, metric: Metric) -> str:
    ends = interval.lower, interval.upper
    width = float("inf") if ends[0] is None or ends[1] is None else ends[1] - ends[0]
    low, high = (None if end is None else format_change(metric, end, width) for end in ends)
    return span(low, high, unit_of(metric), metric.sign)


def span(low: str | None, high: str | None, unit: str = "", sign: int = 0) -> str:
    """`sign` is the good direction, if it is known."""
    if low and high:
        return f"{low} to {high}{unit}"
    if not (end := low or high):
        return "no bounds yet"
    # "-2 or more" would read as a loss of at least 2.
    if not sign:
        return f"no {'lower' if low else 'higher'} than {end}{unit}"
    return f"{end}{unit} at {'worst' if bool(low) == (sign > 0) else 'best'}"
