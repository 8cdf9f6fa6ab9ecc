"""Pydantic's complaints in words for someone who is filling in a form."""

from pydantic import ValidationError

from peekproof.errors import Fault, faults_of
from peekproof.web import wording

_PERCENTAGES = ("alpha", "power", "first_day_share", "share", "range", "quantile")
_BOUNDS = {"ge": "at least", "le": "at most", "gt": "above", "lt": "below"}
_AN_ADDRESS = "Give a whole address, which begins with https:// or http://."
_PLAIN = {
    "missing": "Fill this in.",
    "string_too_short": "Fill this in.",
    "int_type": "It must be a whole number.",
    "string_pattern_mismatch": "Use letters, digits, dashes and underscores, with no spaces.",
    "url_parsing": _AN_ADDRESS,
    "url_scheme": _AN_ADDRESS,
    "url_syntax_violation": _AN_ADDRESS,
}


def in_plain_words(error: ValidationError) -> list[Fault]:
    errors = error.errors()
    # The cures are written for JSON, and a form takes percentages.
    faults = faults_of(errors, cures={})
    for fault, raw in zip(faults, errors, strict=False):
        detail = _PLAIN.get(raw["type"], fault["detail"])
        fault["detail"] = detail.replace("Input should", "It must")
        if raw["type"] in ("too_short", "too_long"):
            least, most = (raw["ctx"].get(f"{end}_length") for end in ("min", "max"))
            fault["detail"] = f"Give at least {least}." if least else f"Give {most:,} at most."
        if not set(raw["loc"]).isdisjoint(_PERCENTAGES):
            for bound in _BOUNDS.keys() & raw.get("ctx", {}):
                fault["detail"] = (
                    f"It must be {_BOUNDS[bound]} {wording.percent(raw['ctx'][bound])}."
                )
    return faults


def faults_by_field(error: ValidationError) -> dict[str, str]:
    """For a form whose fields are those of its request."""
    return {fault["location"]: fault["detail"] for fault in in_plain_words(error)}
