"""What `sync` sends: every metric's totals that a query gives, and what looks amiss with them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.summable import outcome_columns, products, summed_values
from peekproof.errors import InvalidInputError
from peekproof.integrations.warehouse.columns import values_of
from peekproof.integrations.warehouse.groups import Group
from peekproof.integrations.warehouse.statements import Place, Query, Scan, opened
from peekproof.units.outcomes import ArmTotals, GroupTotals
from peekproof.units.sums import described

# PostgreSQL selects 1,664 columns at most, and each value needs a few beside its sums.
_COLUMNS_A_SCAN, _COLUMNS_A_VALUE = 1200, 8

Cutoffs = Mapping[str, datetime]
"""By a metric's key, the time in UTC from which exposures are too recent to be final."""


@dataclass
class Summary:
    totals: dict[str, dict[str, ArmTotals]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def summarise(
    url: str, sql: str, registration: Registration, cutoffs: Cutoffs | None = None
) -> Summary:
    cutoffs = cutoffs or {}
    with opened(url, sql) as source:
        metrics = [m for m in registration.metrics if any(map(source.has, outcome_columns(m)))]
        _check_columns(source, registration, metrics, cutoffs)
        summary, unplaced = Summary(), defaultdict[str, int](int)
        for cutoff, some in _batches(metrics, cutoffs):
            scan = Scan(source, registration, some, cutoff)
            groups = scan.groups()
            for metric in some:
                summary.totals[metric.key] = arms = {
                    variant: _totals(registration, scan, groups, metric, variant)
                    for variant in registration.variants
                }
                summary.warnings += _doubts(metric, [*arms.values()])
            for at, name in enumerate(registration.segments, 1):
                units = sum(group.n for (_, stratum), group in groups.items() if stratum == -at)
                unplaced[name] = max(unplaced[name], units)
        summary.warnings += _omissions(source, registration, summary, unplaced)
        return summary


def _check_columns(
    source: Query, registration: Registration, metrics: Sequence[Metric], cutoffs: Cutoffs
) -> None:
    returned = f"It returns {source.columns}."
    if not (source.has("variant") and metrics):
        wanted = [outcome_columns(metric)[0] for metric in registration.metrics]
        raise InvalidInputError(
            f"The query must return `variant`, and a column for some of {wanted}. {returned}"
        )
    if any(metric.key in cutoffs for metric in metrics) and not source.has("exposed_at"):
        raise InvalidInputError(
            "The query must return `exposed_at`, to leave out the units whose window is open. If "
            f"every row is final, give --window none. {returned}"
        )
    needs = dict.fromkeys(registration.segments, "it is a registered segment")
    needs |= {v.column: f"{m.key!r} reads it" for m in metrics for v in values_of(m) if not v.level}
    for name, reason in needs.items():
        if not source.has(name):
            raise InvalidInputError(f"The query must return {name!r}, as {reason}. {returned}")


def _batches(
    metrics: Sequence[Metric], cutoffs: Cutoffs
) -> Iterator[tuple[datetime | None, list[Metric]]]:
    """Metrics share a scan if they count the same units, as far as one statement can hold them."""
    for cutoff in dict.fromkeys(cutoffs.get(metric.key) for metric in metrics):
        batch: list[Metric] = []
        for metric in (m for m in metrics if cutoffs.get(m.key) == cutoff):
            if sum(map(_width, [*batch, metric])) > _COLUMNS_A_SCAN:
                yield cutoff, batch
                batch = []
            batch.append(metric)
        yield cutoff, batch


def _width(metric: Metric) -> int:
    names = summed_values(metric)
    return len(products(names)) + _COLUMNS_A_VALUE * len(names) + len(metric.inputs)


def _totals(
    registration: Registration,
    scan: Scan,
    groups: Mapping[Place, Group],
    metric: Metric,
    variant: str,
) -> ArmTotals:
    if (whole := groups.get((variant, 0))) is None:
        return ArmTotals(n=0, mean=0.0)
    segments: dict[str, dict[str, GroupTotals]] = {name: {} for name in registration.segments}
    for (name, level), stratum in scan.strata.items():
        if group := groups.get((variant, stratum)):
            segments[name][level] = group.totals(metric)
    return ArmTotals(
        **dict(whole.totals(metric)),
        segments=segments or None,
        capped=whole.capped(metric) if metric.cap else None,
        steps=whole.steps(metric) if metric.steps else None,
    )


def _doubts(metric: Metric, arms: Sequence[ArmTotals]) -> Iterator[str]:
    rates = {described(arm, metric.outcomes[0]).mean for arm in arms if arm.n}
    if metric.is_binary and rates == {1}:
        yield f"{metric.key!r} is 1 for every unit: check what the query gives one with no match."
    if metric.steps and rates == {0}:
        yield (
            f"No unit has finished {metric.key!r}: check that {outcome_columns(metric)[0]!r} "
            f"counts the steps taken, from 0 to {len(metric.steps)}."
        )


def _omissions(
    source: Query, registration: Registration, summary: Summary, unplaced: Mapping[str, int]
) -> Iterator[str]:
    for metric in registration.metrics:
        if metric.key not in summary.totals:
            column = outcome_columns(metric)[0]
            yield f"The query has no column {column!r}, so that metric was not sent."
    for name, levels in registration.segments.items():
        if units := unplaced[name]:
            yield f"Units whose {name!r} is none of {levels}, which are in no level: {units:,}."
    if not source.has("unit"):
        yield "Return a `unit` column too, to have repeated units refused."
