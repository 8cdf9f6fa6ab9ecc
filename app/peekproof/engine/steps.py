"""How far the units of a funnel have come."""

from typing import Any

from peekproof.looks.results import Observed, Result, StepShares
from peekproof.units.layout import Layout
from peekproof.units.records import Head


def with_steps(results: list[Result], layout: Layout, head: Head) -> list[Result]:
    """The steps are figures so far, so they are shown only where those are."""
    metrics = {metric.key: (at, metric) for at, metric in enumerate(layout.registration.metrics)}
    for result in results:
        position, metric = metrics[result.metric]
        if metric.steps and result.so_far and (posted := head.totals.get(metric.key)):
            pair = posted[layout.registration.variants[0]], posted[result.variant]
            result.steps = [
                StepShares(
                    step=step, control=_posted(pair[0], step), treatment=_posted(pair[1], step)
                )
                for step in metric.steps
            ]
        elif metric.steps and result.so_far:
            depths = head.depths.get(position, {})
            control, treatment = depths.get(0, {}), depths.get(layout.variants[result.variant], {})
            result.steps = [
                StepShares(
                    step=step,
                    control=_share(control, depth, result.so_far.control.n),
                    treatment=_share(treatment, depth, result.so_far.treatment.n),
                )
                for depth, step in enumerate(metric.steps, 1)
            ]
    return results


def _posted(arm: dict[str, Any], step: str) -> Observed:
    return Observed(n=arm["n"], mean=arm["steps"][step] / arm["n"] if arm["n"] else None)


def _share(units_by_depth: dict[int, int], least: int, exposed: int) -> Observed:
    units = sum(count for depth, count in units_by_depth.items() if depth >= least)
    return Observed(n=exposed, mean=units / exposed if exposed else None)
