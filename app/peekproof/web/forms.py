"""Forms' text as the fields of requests. What is left empty keeps its default."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal, DecimalException
from typing import Any

from pydantic import ValidationError
from starlette.datastructures import ImmutableMultiDict

from peekproof.design.fields import duration_micros
from peekproof.errors import Fault, InvalidInputError
from peekproof.timing import DAY, HOUR, SECOND
from peekproof.web.faults import in_plain_words

Form = ImmutableMultiDict[str, str]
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
    "use": "From the catalogue",
    "window": "Values",
    "window_length": "Window",
    "field": "Value's name",
    "track": "Track event",
    "covariate": "Covariates",
    "steps": "Steps",
    "step_events": "Steps' track events",
    "delay": "Starting after",
    "event": "Track event",
    "property": "Track property",
    "refund_event": "Refund event",
    "denominator_covariate": "Denominator's covariate",
    "quantile": "Percentile",
    "quantile_sd": "Quantile's sd",
    "cap_quantile": "Cap at a percentile",
    "cap_low": "Cap, low",
    "cap_high": "Cap, high",
    "share": "Traffic at launch",
    "layer_from": "Its part, from",
    "layer_to": "Its part, to",
    "audience": "Audience",
    "segments": "Segments",
    "numerator": "Numerator",
    "denominator": "Denominator",
    "correlation": "Correlation",
    "from": "From",
    "to": "To",
}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_UNITS = {"day": DAY, "hour": HOUR, "minute": 60 * SECOND, "second": SECOND}
_ISO = {"week": "P{}W", "day": "P{}D", "hour": "PT{}H", "minute": "PT{}M", "second": "PT{}S"}


def comparison_fields(fields: "FormFields") -> Fields:
    return given(
        **{name: fields.text(name) for name in ("control", "design", "direction", "test")},
        post_hoc=fields.text("post_hoc"),
        test_train_ratio=fields.number("test_train_ratio"),
        alpha=fields.percent("alpha"),
        mde=effect_of(fields, rate=False),
    )


@contextmanager
def naming_faults() -> Iterator[None]:
    """Raises complaints about a request in the words that a person can find on the form."""
    try:
        yield
    except ValidationError as error:
        raise _reworded("Some fields need mending.", in_plain_words(error)) from None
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
        if _AMBIGUOUS.fullmatch(text):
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

    def duration(self, name: str) -> str | None:
        """In ISO 8601, from words such as "36 hours". A bare number is of days."""
        if not (text := self.text(name)):
            return None
        found = re.fullmatch(r"(\d[\d.,]{0,17})\s*([a-z]*)", text.lower())
        # "1 m" could be a month.
        word = (found[2] or "day") if found and found[2] != "m" else "?"
        forms = [iso for unit, iso in _ISO.items() if f"{unit}s".startswith(word)]
        if not (found and forms):
            raise self.refusal(name, "must be a time such as 10 days, 36 hours or 30 minutes.")
        return forms[0].format(FormFields({name: found[1]}, self._location).number(name))

    def names(self, name: str) -> list[str]:
        return _split(self.text(name) or "")

    def levels(self, name: str) -> dict[str, list[str]]:
        """From lines such as "country: DE, AT"."""
        levels: dict[str, list[str]] = {}
        for line in filter(str.strip, (self.text(name) or "").splitlines()):
            attribute, _, values = line.partition(":")
            if not (attribute.strip() and _split(values)):
                raise self.refusal(
                    name, "takes a name and its values on each line: country: DE, AT"
                )
            levels.setdefault(attribute.strip(), []).extend(_split(values))
        return levels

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


def _split(text: str) -> list[str]:
    """At commas. A name that holds one goes in quotes, as in CSV."""
    cells = re.findall(r'\s*"((?:[^"]|"")*)"\s*(?=,|$)|([^,]+)', text)
    names = (quoted.replace('""', '"') or plain.strip() for quoted, plain in cells)
    return list(filter(None, names))


def entries_of(form: Form, part: str) -> list[FormFields]:
    """The n-th `metric.key`, `metric.type` and so on make up the n-th metric."""
    entries: dict[int, dict[str, str]] = {}
    for name in form:
        if name.startswith(f"{part}."):
            for position, text in enumerate(form.getlist(name)):
                entries.setdefault(position, {})[name.removeprefix(f"{part}.")] = text
    return [FormFields(fields, f"{part}s.{position}.") for position, fields in entries.items()]


def effect_of(entry: FormFields, rate: bool) -> Fields | None:
    scale = entry.text("scale") or "relative"
    size = (entry.percent if rate or scale == "relative" else entry.number)("effect")
    return None if size is None else {scale: size}


def typed_number(value: float | None, *, percent: bool = False) -> str | None:
    """Text that `FormFields` reads back as exactly this value."""
    if value is None:
        return None
    text = f"{(Decimal(repr(value)) * (100 if percent else 1)).normalize():f}"
    return text + "0" * bool(_AMBIGUOUS.fullmatch(text))


def typed_names(names: Iterable[str]) -> str:
    quoted = (
        name if re.fullmatch(r'[^,"]+', name) else '"' + name.replace('"', '""') + '"'
        for name in names
    )
    return ", ".join(quoted)


def typed_duration(duration: str) -> str:
    micros = duration_micros(duration)
    name, size = next(
        (unit for unit in _UNITS.items() if micros % unit[1] == 0), ("second", SECOND)
    )
    return f"{typed_number(micros / size)} {name}{'s' * (micros != size)}"


def given(**fields: Any) -> Fields:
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
    """A field's path in words. A place in a file is in words already, and quotes its user."""
    if not re.fullmatch(r"[a-z_\d.]*", location):
        return location
    counted = re.sub(r"s\.(\d+)", lambda match: f" {int(match[1]) + 1}", location)
    return counted.replace(".", ", ").replace("_", " ").capitalize()
