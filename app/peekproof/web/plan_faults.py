"""Complaints about a plan, each at its field of the form and in that field's unit."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from fastapi import Request, Response
from pydantic import ValidationError

from peekproof.errors import ConflictError, Fault, PeekproofError
from peekproof.planning.models import PlanRequest
from peekproof.web import wording
from peekproof.web.faults import in_plain_words
from peekproof.web.forms import Form, labelled
from peekproof.web.rendering import render

LEAST_USUAL_ALPHA = 0.002

_INPUTS = {
    "variants": "variant.name",
    "weights": "variant.weight",
    "weight": "variant.weight",
    "mde": "effect",
    "margin": "effect",
    "min_duration": "min_days",
    "cap": "cap_high",
    "track": "event",
    "covariates": "covariate",
}
# Advice such as "write 5% as 0.05" is for JSON. Here it would be wrong a hundred times over.
_IN_FRACTIONS = re.compile(
    r"(: write|\. Write) [\d.]+(%| points) as [\d.]+\d| For [\d.e+]+%, write [\d.e+]+\d\."
)
_REWORDED = {
    r'give a `window`(, such as "P7D")?': "choose a time to take events for",
    r"write an ISO 8601 duration.*": "It must be 3,650 days at most.",
    r"`cap` is \[low, high\], with low below high": "The low cap must be below the high one.",
    r'equal weights and "window": "none"': "metrics with no window",
    r'write "window": "none"': "pick a metric with no window",
    r"has no `direction`, so a rise counts": "counts a rise",
    r'write "direction": "decrease"': "choose “Lower is better”",
    r"has a `delay`": "starts after a delay",
    r"over a `window` has": "over a window has",
    r"gains the mde": "has the least gain",
    r"the mde": "the least gain",
    r" of \S+ (outside 0 to 1)\. Write .*, and check": r" \1. Check",
    r", such as 0\.95": ", such as 95",
}


class FieldFault(NamedTuple):
    detail: str
    name: str = ""
    """Of the input, if one is to blame."""
    position: int = 0
    """Among the inputs of that name."""

    @property
    def place(self) -> str:
        part, dot, name = self.name.rpartition(".")
        words = labelled(f"`{name}`").strip("“”").replace("_", " ")
        if dot:
            return f"{part.capitalize()} {self.position + 1}"
        return words.capitalize() if name else ""


def conflict_at(location: str, detail: str) -> ConflictError:
    return ConflictError(detail, [Fault(location=location, detail=detail)])


def refusal(request: Request, error: ValidationError | PeekproofError, form: Form) -> Response:
    status = 422 if isinstance(error, ValidationError) else error.status
    return render(request, "plan_faults.html", status, faults=field_faults(error, form))


def field_faults(error: ValidationError | PeekproofError, form: Form) -> list[FieldFault]:
    if isinstance(error, ValidationError):
        faults = in_plain_words(error)
    else:
        faults = error.faults or [Fault(detail=error.detail)]
    # Of a choice of types, each has its own complaint. The form can only mean the first.
    placed: dict[tuple[str, int], FieldFault] = {}
    for fault in faults:
        name, position = _input_of(fault, form)
        placed.setdefault((name, position), FieldFault(for_form(fault["detail"]), name, position))
    return list(placed.values())


def for_form(message: str) -> str:
    for wording_for_json, own in _REWORDED.items():
        message = re.sub(wording_for_json, own, message)
    message = _IN_FRACTIONS.sub("", message).replace("0 to 1", "0% to 100%")
    return labelled(message.replace("between 0 and 1", "between 0% and 100%"))


def slips(design: PlanRequest) -> Iterator[str]:
    """Percentages so small that they were probably typed as fractions."""
    typed = [("Alpha", design.alpha, LEAST_USUAL_ALPHA)]
    typed += [("The traffic at launch", design.share or 1, 0.01)]
    typed += [("The first day's share of outcomes", design.first_day_share, 0.01)]
    for metric in design.metrics:
        if metric.is_binary and metric.baseline:
            typed.append((f"The baseline of {metric.key}", metric.baseline, 0.01))
        if effect := metric.mde or metric.margin:
            name = f"The {'least gain' if metric.mde else 'most harm'} of {metric.key}"
            points = effect.absolute if metric.is_binary else None
            typed += [(name, effect.relative or 1, 0.005), (name, points or 1, 0.001)]
        if metric.quantile:
            typed.append((f"The percentile of {metric.key}", metric.quantile, 0.01))
    return (slip(name, share) for name, share, least in typed if share < least)


def slip(name: str, share: float) -> str:
    return (
        f"{name} is {wording.percent(share)}, as this form takes percentages. "
        f"If you meant {wording.percent(100 * share)}, type {wording.figure(1e4 * share)}."
    )


def _input_of(fault: Fault, form: Form) -> tuple[str, int]:
    """By its location or, for a fault of several fields together, by what it names."""
    path, detail = fault.get("location", "").split("."), fault["detail"]
    position = next((int(part) for part in path if part.isdigit()), None)
    names = zip_longest(form.getlist("metric.use"), form.getlist("metric.key"), fillvalue="")
    keys = [repr(use or key.strip()) for use, key in names]
    if detail.startswith("variants must differ"):
        return "variant.name", _repeat(form.getlist("variant.name"))
    if detail.startswith("metric keys must differ"):
        at = _repeat(keys)
        return "metric.use" if any(form.getlist("metric.use")[at : at + 1]) else "metric.key", at
    if path[0] in ("layer", "audience", "segments"):
        return path[0], 0
    named = next((at for at, key in enumerate(keys) if key in detail[:150]), None)
    of_metric = path[0] == "metrics" or (not path[0] and named is not None)
    # A complaint's subject is among its first words: "a funnel's steps must differ".
    for word in [*reversed(path), *re.findall(r"`(\w+)`", detail), *detail.split()[:4]]:
        name = "metric." * of_metric + _INPUTS.get(word, word)
        if name in form:
            return name, (named or 0) * of_metric if position is None else position
    return "", 0


def _repeat(names: list[str]) -> int:
    names = [name.strip() for name in names]
    return next((at for at, name in enumerate(names) if name in names[:at]), 0)
