"""A metric's definition from the fields of a form, and back. Two pages share those fields."""

from collections.abc import Iterator
from urllib.parse import urlencode

from peekproof.design.metric import Metric, QuantileCap, Track
from peekproof.design.metric_types import TYPES
from peekproof.web.forms import Fields, FormFields, given, typed_duration, typed_names, typed_number

WINDOWS = ("PT1H", "P1D", "P3D", "P7D", "P14D", "P30D")
_TEXTS = ("type", "direction", "field", "numerator", "denominator", "denominator_covariate")
_LISTS = ("steps", "step_events")


def is_rate(kind: str | None) -> bool:
    """Whether its figures are typed as percentages."""
    return kind in TYPES and TYPES[kind].binary


def type_choices() -> Iterator[tuple[str, str, str]]:
    """Each type, its label, and the fields that it takes, by which `forms.css` shows them."""
    for name, kind in TYPES.items():
        takes = (*kind.fields, "rate" if kind.binary else "amount")
        yield name, kind.label or name.capitalize(), " ".join(takes)


def definition_fields(entry: FormFields) -> Fields:
    """Every field of a definition that the form has. One that is left empty is None."""
    window, covariates = entry.text("window") or "none", entry.names("covariate")
    return {
        **{name: entry.text(name) for name in _TEXTS},
        **{name: entry.names(name) or None for name in _LISTS},
        "window": _other_window(entry) if window == "other" else window,
        "delay": entry.duration("delay"),
        "quantile": entry.percent("quantile"),
        "cap": _cap(entry),
        "covariate": covariates[0] if len(covariates) == 1 else covariates or None,
        "track": given(**{name: entry.text(name) for name in Track.model_fields}) or None,
        **figure_fields(entry, is_rate(entry.text("type"))),
    }


def figure_fields(entry: FormFields, rate: bool) -> Fields:
    return {
        "baseline": (entry.percent if rate else entry.number)("baseline"),
        "sd": None if rate else entry.number("sd"),
        "quantile_sd": entry.number("quantile_sd"),
        "correlation": entry.number("correlation"),
    }


def draft_of(key: str, definition: Fields, description: str | None) -> str:
    """What someone would type to get this definition, as the query that `draft.js` restores."""
    metric = Metric.model_validate(definition | {"key": key})
    listed = metric.window in ("none", *WINDOWS)
    low, high = metric.cap if isinstance(metric.cap, list) else (None, None)
    share = metric.cap.quantile if isinstance(metric.cap, QuantileCap) else None
    typed = {
        **{name: definition.get(name) for name in _TEXTS},
        "direction": "decrease" if metric.sign < 0 else None,
        **{name: typed_names(definition.get(name) or ()) for name in _LISTS},
        **(definition.get("track") or {}),
        "key": key,
        "description": description,
        "window": metric.window if listed else "other",
        "window_length": None if listed else typed_duration(metric.window),
        "delay": metric.delay and typed_duration(metric.delay),
        "cap_low": typed_number(low),
        "cap_high": typed_number(high),
        "cap_quantile": typed_number(share, percent=True),
        "quantile": typed_number(metric.quantile, percent=True),
        "quantile_sd": typed_number(metric.quantile_sd),
        "covariate": definition.get("covariate") and typed_names(metric.covariate_names),
        "baseline": typed_number(metric.baseline, percent=metric.is_binary),
        "sd": typed_number(metric.sd),
        "correlation": typed_number(metric.correlation),
    }
    return urlencode({f"metric.{name}": text for name, text in typed.items() if text})


def _other_window(entry: FormFields) -> str:
    if not (window := entry.duration("window_length")):
        raise entry.refusal("window_length", "is needed, such as 10 days or 36 hours.")
    return window


def _cap(entry: FormFields) -> list[float | None] | Fields | None:
    ends = [entry.number("cap_low"), entry.number("cap_high")]
    if (share := entry.percent("cap_quantile")) is None:
        return None if ends == [None, None] else ends
    if ends != [None, None]:
        raise entry.refusal("cap_quantile", "goes in place of a low and a high cap.")
    if not 0.9 <= share <= 0.9999:
        raise entry.refusal("cap_quantile", "must be from 90 to 99.99.")
    return {"quantile": share}
