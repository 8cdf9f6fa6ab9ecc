"""A symptom, how grave it is, and the state in which it leaves its check."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from peekproof.health.state import Check
from peekproof.stats.arrays import Bools, Ints

_PASSES = {
    "sample_ratio": "The split agrees with the registered weights.",
    "variant_conflicts": "Units keep to one variant.",
    "aliases": "Linking people's ids favours no variant.",
    "value_conflicts": "Values do not contradict earlier ones.",
    "missing_outcomes": "Exposed units are getting their values.",
    "arrival_order": "Values do not arrive sorted.",
    "covariates": "Each variant's units have their covariates equally often.",
    "late_events": "Values arrive in time.",
    "event_times": "",
    "skipped_steps": "",
    "censored_values": "",
    "direction": "",
    "rejected_events": "No event was rejected.",
    "predates_registration": "No event is older than the registration.",
    "retractions": "No totals were retracted.",
    "outliers": "No unit, or handful of units, dominates a result.",
    "effect_drift": "The effect is steady.",
}


Claim = tuple[str, str, str]
"""A result's metric, treatment and verdict."""
# The verdicts that a bias may have made, if it is for the treatment and if it is against it.
FLATTERED, SLIGHTED = ("better", "safe"), ("futile", "inconclusive")


@dataclass(frozen=True)
class Symptom:
    check: str
    state: Literal["warn", "fail"]
    holds: Bools
    """At each step."""
    detail: Callable[[], str]
    cells: tuple[Ints, ...] = ()
    """The counts that it reads, if it is a fault that can begin part-way."""
    analysed: Ints | None = None
    """The units with a value, if it is a fault that can sway a look at once."""
    excused: bool = False
    """Whether it would fail, had it not begun after the decision."""
    doubted: frozenset[Claim] = frozenset()
    """What its cause would make wrong. The counts cannot prove that, so it only warns."""
    undermines: tuple[str, ...] = ()
    """The treatments on which the advice rests on one of those."""

    def doubting(
        self, metrics: Iterable[str], treatments: Iterable[str], verdicts: Iterable[str]
    ) -> "Symptom":
        return replace(self, doubted=frozenset(product(metrics, treatments, verdicts)))


def warning(check: str, holds: object, detail: str) -> Symptom:
    return Symptom(check, "warn", np.array([bool(holds)]), lambda: detail)


def fails(symptom: Symptom) -> bool:
    return symptom.state == "fail" and bool(symptom.holds[-1])


def checks_of(symptoms: Collection[Symptom]) -> list[Check]:
    """Each check is in the state of the first of its gravest symptoms.

    One that has nothing to say when it passes is then left out. Warnings that undermine a verdict
    go before any other, and are all told.
    """
    checks: dict[str, Check] = {}
    for symptom in symptoms:
        name = symptom.check
        check = checks.setdefault(name, Check(check=name, state="pass", detail=_PASSES[name]))
        graver = check.state == "pass" or (check.state, symptom.state) == ("warn", "fail")
        if symptom.holds[-1] and graver:
            checks[name] = Check(check=name, state=symptom.state, detail=symptom.detail())
    for name, check in checks.items():
        grave = [s for s in symptoms if s.check == name and s.undermines and s.holds[-1]]
        if grave and check.state == "warn":
            check.detail = " ".join(dict.fromkeys(s.detail() for s in grave))
            check.undermines = list(dict.fromkeys(v for s in grave for v in s.undermines))
    return [check for check in checks.values() if check.detail]


def lagging(symptom: Symptom) -> Symptom:
    cause = (
        "The variants do not arrive in step, so this may be only lag. Looks may wait until it is "
        "over, or until it is within the `grace`."
    )
    return _softened(symptom, cause)


def too_late_to_matter(symptom: Symptom) -> Symptom:
    cause = (
        "This began after the decision, as a rollout would, so the decision stands. No more looks "
        "are taken, and the estimates are those of the last."
    )
    return _softened(symptom, cause, excused=True)


def made_good(symptom: Symptom) -> Symptom:
    cause = "This began after the decision, which the results bear out with those values counted."
    return _softened(symptom, cause)


def _softened(symptom: Symptom, cause: str, *, excused: bool = False) -> Symptom:
    return replace(
        symptom, state="warn", detail=lambda: f"{symptom.detail()} {cause}", excused=excused
    )


def split_text(counts: Iterable[int]) -> str:
    return " : ".join(f"{count:,}" for count in counts)
