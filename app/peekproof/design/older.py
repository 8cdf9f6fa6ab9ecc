"""All that only experiments stored by earlier releases need, by the version of their rule.

To change a default or retune a boundary, give `rule.TUNING` a new version, and note here what the
earlier ones had. Nothing noted here ever changes: stored experiments and exports depend on it.
"""

from typing import Any

from peekproof.design.calendar import Calendar
from peekproof.design.covariates import NAMES_ONLY
from peekproof.design.registration import Registration
from peekproof.design.rule import TUNING, HealthLimits, Tuning
from peekproof.stats.anytime import Shape

Document = dict[str, Any]

_ALPHA_SHAPE = Shape(watching=0.66, reserve=0.03, exponent=2.4, bend=0.0)
_BETA_SHAPE = Shape(watching=0.74, reserve=0.0, exponent=1.5, bend=-3.5)
_TUNINGS = {
    1: Tuning(version=1, alpha_shape=_ALPHA_SHAPE, beta_shape=_BETA_SHAPE),
    2: Tuning(version=2, alpha_shape=_ALPHA_SHAPE, beta_shape=_BETA_SHAPE),
    3: Tuning(
        version=3,
        alpha_shape=_ALPHA_SHAPE,
        beta_shape=_BETA_SHAPE,
        health=HealthLimits(late_fail_one_in=0),
        calendar=Calendar(),
    ),
}

# What a field that is left out, or null, meant up to that version, where it now means another
# thing.
_DEFAULTS: dict[int, Document] = {2: {"min_duration": "none"}}
_LAST_WITHOUT_HISTORY = 2


def tuning_of(version: int) -> Tuning:
    return _TUNINGS.get(version, TUNING)


def read_registration(document: Document, version: int) -> Registration:
    """Today's model of a registration, as sent or as stored, under that version's defaults."""
    context = NAMES_ONLY if version <= _LAST_WITHOUT_HISTORY else None
    return Registration.model_validate(_filled(document, _DEFAULTS, version), context=context)


def is_older(document: Document) -> bool:
    """For a client, which is not told the version. Only later releases store an `on_alarm`."""
    return "on_alarm" not in document


def read_served(document: Document) -> Registration:
    version = _LAST_WITHOUT_HISTORY if is_older(document) else TUNING.version
    return read_registration(document, version)


def _filled(given: Document, defaults: dict[int, Document], version: int) -> Document:
    filled: Document = {}
    for last in sorted(defaults, reverse=True):
        if version <= last:
            filled |= defaults[last]
    return given | {name: value for name, value in filled.items() if given.get(name) is None}
