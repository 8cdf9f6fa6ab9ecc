"""Checks the running totals that a warehouse sends in place of events."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from math import isclose, sqrt
from typing import Any

from pydantic import TypeAdapter

from peekproof.design.fields import Name
from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.summable import products, summed_values
from peekproof.errors import MAX_FAULTS, ConflictError, Fault, InvalidInputError
from peekproof.units.outcomes import ArmTotals, GroupTotals
from peekproof.units.sums import described, flaw_in_sums, groups_of

MetricTotals = dict[Name, dict[Name, ArmTotals]]

RETRACTABLE_POSTS = 8

# A count leaps if it passes the plan at so many times the last; or, in a first post, the plan.
_LEAP, _FIRST_LEAP = 8, 20
# A covariate is out of balance at this z, among so many units a variant: rare over all posts.
_IMBALANCED_Z, _BALANCED_FROM = 4.5, 100
_ROUNDING = 1e-9

_TOTALS = TypeAdapter(MetricTotals)


def new_totals(
    registration: Registration, known: dict[str, dict[str, Any]], totals: dict[str, dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """The metrics in `totals` that add units to the `known` ones. Refuses impossible figures."""
    sent = _TOTALS.validate_python(totals)
    if faults := list(islice(_faults(registration, known, sent), MAX_FAULTS)):
        raise InvalidInputError("These totals cannot be right; none was stored.", faults)
    return {
        metric: {variant: arm.model_dump() for variant, arm in arms.items()}
        for metric, arms in sent.items()
        if any(arm.n > _count(known, metric, variant) for variant, arm in arms.items())
    }


def counts_of(totals: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """All that must be `known` of a post when the next one comes."""
    return {
        metric: {
            variant: {name: arm[name] for name in ("n", "capped", "steps") if name in arm}
            for variant, arm in arms.items()
        }
        for metric, arms in totals.items()
    }


def capped_of(registration: Registration, known: dict[str, dict[str, Any]]) -> dict[int, int]:
    return {
        position: sum(arm.get("capped", 0) for arm in known[metric.key].values())
        for position, metric in enumerate(registration.metrics)
        if metric.cap and metric.key in known
    }


def one_unit(registration: Registration, metric: Metric) -> dict[str, Any]:
    """An example of a variant's totals, with every field that the metric needs."""
    low, high = metric.limits
    value, names = min(max(0, low), high), summed_values(metric)
    group: dict[str, Any] = {"n": 1, "mean": value, "variance": 0}
    if len(names) > 1:
        sums = {
            key: 0 if any(term) else value ** len(term) for key, term in products(names).items()
        }
        group = {"n": 1, "sums": sums}
    segments = {name: {levels[0]: group} for name, levels in registration.segments.items()}
    extras = {
        "segments": segments or None,
        "capped": 0 if metric.cap else None,
        "steps": dict.fromkeys(metric.steps or (), 0) or None,
    }
    return group | {name: extra for name, extra in extras.items() if extra is not None}


def question(
    registration: Registration, known: dict[str, dict[str, Any]], fresh: dict[str, dict[str, Any]]
) -> None:
    """Refuses what is possible but probably a mistake, which could decide at once and for good."""
    sent = _TOTALS.validate_python(fresh)
    for metric in registration.metrics:
        if metric.key in sent:
            arms = {variant: sent[metric.key][variant] for variant in registration.variants}
            before = sum(_count(known, metric.key, variant) for variant in arms)
            now = sum(arm.n for arm in arms.values())
            doubt = _leap(metric, before, now, registration.sample_size or 0)
            if doubt := doubt or _imbalance(metric, arms):
                raise ConflictError(
                    f"{doubt} Nothing was stored. If the totals are right, send them again with "
                    '"confirm": true (`sync --confirm`).'
                )


def _leap(metric: Metric, before: int, now: int, plan: int) -> str | None:
    """A join that repeats rows, or a slip of the finger."""
    if now <= max(plan, _LEAP * before or _FIRST_LEAP * plan):
        return None
    return (
        f"{metric.key!r} would leap from {before:,} units to {now:,}, in a plan for {plan:,}. "
        "Check that each unit is counted once."
    )


def _imbalance(metric: Metric, arms: dict[str, ArmTotals]) -> str | None:
    """A covariate that shows the variant's effect would take that effect out of the result."""
    (_, control), *treatments = arms.items()
    for name in summed_values(metric)[len(metric.outcomes) :]:
        for variant, arm in treatments:
            if min(control.n, arm.n) >= _BALANCED_FROM and _differ(
                described(control, name), described(arm, name)
            ):
                return (
                    f"The covariate {name!r} differs between {variant!r} and the control by more "
                    f"than chance allows, which would bias {metric.key!r}. Check that the query "
                    "takes it only from before the exposure."
                )
    return None


def _differ(first: GroupTotals, second: GroupTotals) -> bool:
    # Either arm's variance may have missed the long tail.
    variance = max(first.variance or 0, second.variance or 0) * (1 / first.n + 1 / second.n)
    means = first.mean or 0, second.mean or 0
    return not isclose(*means, abs_tol=_IMBALANCED_Z * sqrt(variance))


def _count(known: dict[str, dict[str, Any]], metric: str, variant: str) -> int:
    return int(known[metric][variant]["n"]) if metric in known else 0


def _faults(
    registration: Registration, known: dict[str, dict[str, Any]], sent: MetricTotals
) -> Iterator[Fault]:
    metrics = {metric.key: metric for metric in registration.metrics}
    for key, arms in sent.items():
        place = f"totals.{key}"
        if key not in metrics:
            yield Fault(location=place, detail=f"Unknown metric: use one of {list(metrics)}.")
        elif set(arms) != set(registration.variants):
            yield Fault(
                location=place, detail=f"Give exactly the variants {registration.variants}."
            )
        else:
            flaws = [
                Fault(location=f"{place}.{variant}{within}", detail=flaw)
                for variant, arm in arms.items()
                for within, flaw in _flaws(
                    registration, metrics[key], arm, _count(known, key, variant)
                )
            ]
            yield from flaws
            groups = zip(*(groups_of(registration, arm) for arm in arms.values()), strict=True)
            if not flaws and any(_too_rounded(metrics[key], compared) for compared in groups):
                yield Fault(
                    location=place,
                    detail="The means are rounded so much that the rounding could pass for an "
                    "effect. Send every digit of the sum divided by `n`.",
                )


def _flaws(
    registration: Registration, metric: Metric, arm: ArmTotals, count_before: int
) -> Iterator[tuple[str, str]]:
    """Each with its place within the variant's totals."""
    if flaw := _flaw_in_counts(metric, arm, count_before) or _flaw(metric, arm):
        yield "", flaw
    elif flaw := _flaw_in_steps(metric, arm):
        yield ".steps", flaw
    given, registered = arm.segments or {}, registration.segments
    if (arm.n or given) and given.keys() != registered.keys():
        yield ".segments", f"Give exactly the registered segments: {list(registered)}."
        return
    for name, levels in given.items():
        place = f".segments.{name}"
        if sum(group.n for group in levels.values()) > arm.n:
            yield place, f"Its levels have more units than the variant's {arm.n:,}."
        for level, group in levels.items():
            if level not in registered[name]:
                yield f"{place}.{level}", f"Unknown level: use one of {registered[name]}."
            elif flaw := _flaw(metric, group):
                yield f"{place}.{level}", flaw


def _flaw_in_counts(metric: Metric, arm: ArmTotals, count_before: int) -> str | None:
    if arm.n < count_before:
        return (
            f"The count fell from {count_before:,} to {arm.n:,}: totals must be cumulative. "
            "If the earlier ones were wrong, an admin can retract them."
        )
    if metric.cap and arm.n and arm.capped is None:
        return (
            f"Clip each unit's {metric.outcomes[0]!r} to the metric's `cap`, and give as `capped` "
            "how many that changed. `sync` does both."
        )
    if (arm.capped or 0) > (arm.n if metric.cap else 0):
        return "`capped` counts units, and only those of a metric with a `cap`."
    return None


def _flaw_in_steps(metric: Metric, arm: ArmTotals) -> str | None:
    if not (metric.steps and (arm.n or arm.steps)):
        return "Only a funnel has `steps`." if arm.steps else None
    if not arm.steps or arm.steps.keys() != set(metric.steps):
        return f"Give how many units took each of {metric.steps}, after the steps before it."
    counts = [arm.n, *(arm.steps[step] for step in metric.steps)]
    if counts != sorted(counts, reverse=True):
        return "A step cannot have more units than the one before it, or than `n`."
    if abs(counts[-1] - arm.n * (described(arm, metric.steps[-1]).mean or 0)) > 0.5:
        return "A funnel's mean is its last step's units divided by `n`. Send every digit."
    return None


def _flaw(metric: Metric, group: GroupTotals) -> str | None:
    names = summed_values(metric)
    if group.sums is not None:
        if (group.mean, group.variance, group.skewness) != (None, None, None):
            return "Give `sums`, or `mean`, `variance` and `skewness`, but not both."
        if flaw := flaw_in_sums(group, names):
            return flaw
    elif group.shift:
        return "A `shift` goes with `sums`."
    elif group.n and len(names) > 1:
        return f"A ratio or a covariate needs `sums`: {list(products(names))}."
    elif group.n and group.mean is None:
        return "Give the `mean`."
    own, (low, high) = described(group, names[0]), metric.limits
    mean = own.mean or 0.0
    slack = _ROUNDING * abs(mean) if metric.cap or group.shift else 0
    if metric.is_binary and not -slack <= mean <= 1 + slack:
        return f"A rate lies between 0 and 1, but the mean is {mean:g}."
    if group.n and not low - slack <= mean <= high + slack:
        return f"The mean of {names[0]!r} is {mean:g}, which is outside the metric's `cap`."
    if metric.type == "mean" and own.variance is None and group.n > 1:
        return "A mean metric needs its `variance`."
    if metric.is_binary and group.sums and group.n:
        spread = (own.variance or 0) * (group.n - 1) / group.n
        if not isclose(spread, mean * (1 - mean), abs_tol=_ROUNDING):
            return f"{names[0]!r} is binary, but these are not the sums of 0s and 1s."
    return None


def _too_rounded(metric: Metric, groups: Sequence[GroupTotals]) -> bool:
    """Whether the means' last digit is over half the standard error of a difference."""
    arms = [(g.n, g.mean, g.variance or 0) for g in groups if g.mean is not None and g.n > 1]
    # A short mean is exact if it is that of whole numbers.
    if len(arms) < len(groups) or all(
        isclose(n * mean, round(n * mean), rel_tol=1e-13) for n, mean, _ in arms
    ):
        return False
    binary = metric.is_binary
    variances = [(mean * (1 - mean) if binary else variance) / n for n, mean, variance in arms]
    error = sqrt(sum(sorted(variances)[:2]))
    digit = min(10.0 ** int(Decimal(repr(mean)).as_tuple().exponent) for _, mean, _ in arms)
    varies = error > 1e-9 * max(abs(mean) for _, mean, _ in arms)
    return varies and digit > error / 2
