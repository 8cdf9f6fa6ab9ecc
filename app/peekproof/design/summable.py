"""Which metrics a warehouse's sums can give, and the names of those sums."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from peekproof.design.metric import Metric
from peekproof.stats.moments import Term, monomials


def summed_values(metric: Metric) -> list[str]:
    levels = [f"{segment}={level}" for segment, level in metric.covariate_levels]
    return metric.outcomes + metric.covariates + levels


def outcome_columns(metric: Metric) -> list[str]:
    """Those of the query. A funnel's holds how many steps a unit took, in order."""
    return [f"{metric.key}_steps"] if metric.steps else metric.outcomes


def products(names: Sequence[str]) -> dict[str, Term]:
    """Each value, and each product of two or three, in the order in which a sample keeps them."""
    return {"*".join(names[at] for at in term): term for term in monomials(len(names), 3) if term}


def as_summed(metric: Any) -> Any:
    """A metric as it was sent, with its window left to the query.

    Its catalogue entry may also say which events feed it, for the experiments that take events.
    """
    if not isinstance(metric, dict):
        return metric
    copied = metric["copied"] if isinstance(metric.get("copied"), list) else []
    fields = metric | {name: None for name in ("track", "step_events") if name in copied}
    if metric.get("window") in (None, "none") or fields.get("track"):
        return fields
    queried = {"window": metric["window"], "delay": metric.get("delay")}
    return fields | {"window": "none", "delay": None, "queried": queried}


def check_summable(metrics: Sequence[Metric]) -> None:
    readers: dict[str, Metric] = {}
    for metric in metrics:
        if reason := _obstacle(metric):
            raise ValueError(f"{metric.key!r}: {reason}")
        for column in outcome_columns(metric):
            first = readers.setdefault(column, metric)
            if any(first.measure[time] != metric.measure[time] for time in ("window", "delay")):
                raise ValueError(
                    f"{first.key!r} and {metric.key!r} have different windows, but would both read "
                    f"the query's column {column!r}: have one of them read another name"
                )


def _obstacle(metric: Metric) -> str | None:
    names = summed_values(metric)
    if metric.track or metric.step_events:
        return "totals come from a query, so they take no `track` and no `step_events`"
    if metric.window != "none":
        return 'totals are final, so write "window": "none"; the query applies it'
    if metric.adjusters.history:
        return (
            'totals have no stored "history": select each unit\'s past value in the query, and '
            "name that column as the `covariate`"
        )
    if len(products(names)) < len(monomials(len(names), 3)) - 1:
        repeated, count = Counter(names).most_common(1)[0]
        if count > 1:
            return f"totals name each value once, but it reads {repeated!r} twice"
        return "`*` joins the names of a product in totals, so rename the value that holds one"
    return None
