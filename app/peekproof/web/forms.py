"""Forms' text as the fields of requests. What is left empty keeps its default."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal, DecimalException
from typing import Any

from pydantic import ValidationError

from peekproof.errors import Fault, InvalidInputError, faults_of
from peekproof.web.routing import Form

Fields = dict[str, Any]

_LABELS = {
    "mde": "Least gain that matters",
    "margin": "Most harm allowed",
    "sd": "Standard deviation",
    "baseline": "Baseline",
    "sample_size": "Sample size",
    "prior_sd": "Prior sd",
    "min_days": "Minimum days",
    "min_duration": "Minimum duration",
    "effect": "Least gain, or most harm",
    "units_per_day": "New units a day",
    "first_day_share": "Outcomes on the first day",
    "direction": "Good direction",
    "decimal": "Decimal mark",
    "test_train_ratio": "Test/train ratio",
}


def registration_fields(form: Form) -> Fields:
    fields = FormFields(dict(form))
    paired = fields.text("design") == "paired"
    variants, method = _entries(form, "variant"), fields.text("method") or "anytime"
    options: dict[str, Fields] = {
        "group_sequential": {"looks": fields.number("looks"), "spending": fields.text("spending")},
        "bayesian": {"prior_sd": fields.number("prior_sd")},
    }
    return _given(
        key=fields.text("key"),
        hypothesis=fields.text("hypothesis"),
        variants=[variant.text("name") or "" for variant in variants],
        weights=None if paired else [variant.number("weight") for variant in variants],
        metrics=[_metric(entry, paired) for entry in _entries(form, "metric")],
        method=_given(type=method, **options.get(method, {})),
        design=fields.text("design"),
        source=fields.text("source"),
        alpha=fields.percent("alpha"),
        power=fields.percent("power"),
        sides=fields.number("sides"),
        sample_size=fields.count("sample_size"),
        min_duration=_min_duration(fields),
        segments=_segments(fields.text("segments") or "") or None,
    )


def planning_fields(form: Form) -> Fields:
    fields = FormFields(dict(form))
    return registration_fields(form) | _given(
        units_per_day=fields.count("units_per_day"),
        first_day_share=fields.percent("first_day_share"),
        compare_methods=True,
    )


def comparison_fields(fields: "FormFields") -> Fields:
    return _given(
        **{name: fields.text(name) for name in ("control", "design", "direction", "test")},
        post_hoc=fields.text("post_hoc"),
        test_train_ratio=fields.number("test_train_ratio"),
        alpha=fields.percent("alpha"),
        mde=_effect(fields, rate=False),
    )


@contextmanager
def naming_faults() -> Iterator[None]:
    """Raises complaints about a request in the words that a person can find on the form."""
    try:
        yield
    except ValidationError as error:
        # The cures are written for JSON, and a form takes percentages.
        raise _reworded("Some fields need mending.", faults_of(error.errors(), cures={})) from None
    except InvalidInputError as error:
        raise _reworded(error.detail, error.faults) from None


class FormFields:
    """The fields of a form, or of one of its repeated parts."""

    def __init__(self, fields: dict[str, str], location: str = "") -> None:
        self._fields, self._location = fields, location

    def text(self, name: str) -> str | None:
        return self._fields.get(name, "").strip() or None

    def number(self, name: str) -> float | None:
        """With a decimal point or comma. Where that could mark thousands instead, it asks."""
        text = self.text(name) or ""
        if re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", text):
            whole = re.sub("[.,]", "", text)
            raise self.refusal(name, f"could be thousands or decimals: type {whole} or {text}0.")
        return self._read(name, text)

    def percent(self, name: str) -> float | None:
        """As a share. No percentage is in the thousands."""
        return self._read(name, (self.text(name) or "").removesuffix("%"), 100)

    def count(self, name: str) -> float | None:
        """No count has three decimals, so 30,000 and 30.000 are both thirty thousand."""
        text = self.text(name) or ""
        grouped = re.fullmatch(r"[1-9]\d{0,2}([.,'’\s]\d{3})+", text)
        return self._read(name, re.sub(r"\D", "", text) if grouped else text)

    def _read(self, name: str, text: str, divisor: int = 1) -> float | None:
        if not text:
            return None
        try:
            # In decimal, so that 7% is registered as 0.07 and not as 0.07000000000000001.
            value = float(Decimal(text.replace(",", ".")) / divisor)
        except DecimalException:
            raise self.refusal(name, f"must be a number, not {text!r:.40}.") from None
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    def refusal(self, name: str, complaint: str) -> InvalidInputError:
        detail = f"`{name}` {complaint}"
        return InvalidInputError(detail, [Fault(location=self._location + name, detail=detail)])


def _entries(form: Form, part: str) -> list[FormFields]:
    """The n-th `metric.key`, `metric.type` and so on make up the n-th metric."""
    entries: dict[int, dict[str, str]] = {}
    for name in form:
        if name.startswith(f"{part}."):
            for position, text in enumerate(form.getlist(name)):
                entries.setdefault(position, {})[name.removeprefix(f"{part}.")] = text
    return [FormFields(fields, f"{part}s.{position}.") for position, fields in entries.items()]


def _metric(entry: FormFields, paired: bool) -> Fields:
    kind, role, covariate = entry.text("type"), entry.text("role"), entry.text("covariate")
    rate, parts = kind == "binary", ("numerator", "denominator") if kind == "ratio" else ()
    return _given(
        **{name: entry.text(name) for name in ("key", "type", "window", "direction", *parts)},
        role=role,
        baseline=(entry.percent if rate else entry.number)("baseline"),
        sd=None if rate else entry.number("sd"),
        covariate=covariate,
        correlation=entry.number("correlation") if covariate or paired else None,
        mde=_effect(entry, rate) if role == "primary" else None,
        margin=_effect(entry, rate) if role == "guardrail" else None,
    )


def _min_duration(fields: FormFields) -> str | None:
    if (choice := fields.text("min_duration")) != "days":
        return choice
    if not (days := fields.number("min_days")) or days < 0:
        raise fields.refusal("min_days", "must be above 0.")
    return f"P{days}D"


def _effect(entry: FormFields, rate: bool) -> Fields | None:
    scale = entry.text("scale") or "relative"
    size = (entry.percent if rate or scale == "relative" else entry.number)("effect")
    return None if size is None else {scale: size}


def _segments(text: str) -> dict[str, list[str]]:
    segments: dict[str, list[str]] = {}
    for line in filter(str.strip, text.splitlines()):
        name, _, levels = line.partition(":")
        segments.setdefault(name.strip(), []).extend(
            filter(None, map(str.strip, levels.split(",")))
        )
    return segments


def _given(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def labelled(text: str) -> str:
    """With the form's labels for the fields that it names."""
    return re.sub(r"`(\w+)`", lambda match: f"“{_LABELS.get(match[1], match[1])}”", text)


def _reworded(detail: str, faults: list[Fault]) -> InvalidInputError:
    listed = [
        Fault(location=_place(fault.get("location", "")), detail=labelled(fault["detail"]))
        for fault in faults
        if fault["detail"] not in detail
    ]
    return InvalidInputError(labelled(detail), listed)


def _place(location: str) -> str:
    counted = re.sub(r"s\.(\d+)", lambda match: f" {int(match[1]) + 1}", location)
    return counted.replace(".", ", ").replace("_", " ").capitalize()
