"""Which metrics a warehouse's sums can give, and the names of those sums."""

from collections import Counter
from collections.abc import Sequence

from peekproof.design.metric import Metric
from peekproof.stats.moments import monomials

Term = tuple[int, ...]
"""The positions of the values in a product."""


def summed_values(metric: Metric) -> list[str]:
    return metric.outcomes + metric.covariates


def products(names: Sequence[str]) -> dict[str, Term]:
    """Each value, and each product of two or three, in the order in which a sample keeps them."""
    return {"*".join(names[at] for at in term): term for term in monomials(len(names), 3) if term}


def check_summable(metric: Metric) -> None:
    if reason := _obstacle(metric):
        raise ValueError(f"{metric.key!r}: {reason}")


def _obstacle(metric: Metric) -> str | None:
    names = summed_values(metric)
    if metric.window != "none":
        return 'totals are final, so write "window": "none"; the query applies it'
    if metric.adjusters.levels:
        return (
            "in totals a covariate is a value: select a column of 0s and 1s for a segment's level"
        )
    if metric.track:
        return "totals come from a query, so they take no `track`"
    if len(products(names)) < len(monomials(len(names), 3)) - 1:
        repeated, count = Counter(names).most_common(1)[0]
        if count > 1:
            return f"totals name each value once, but it reads {repeated!r} twice"
        return "`*` joins the names of a product in totals, so rename the value that holds one"
    return None
