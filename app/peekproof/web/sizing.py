"""What sets a plan's sample size, in words."""

from peekproof.design.registration import Design
from peekproof.planning.forecast import Forecast
from peekproof.planning.plan import Plan
from peekproof.web import wording

# A metric that adds less than this is not worth blaming.
_NOTABLE = 1.2


def what_sets_the_size(design: Design, plan: Plan) -> str | None:
    if design.sample_size or not plan.metrics:
        return None
    weakest = min(plan.metrics, key=lambda each: each.power).metric
    metric = next(each for each in design.metrics if each.key == weakest)
    if not (effect := metric.mde or metric.margin):
        return None
    size = wording.effect(effect, metric)
    cause = (
        f"The guardrail {metric.key} sets the size: it must rule out harm of {size}."
        if metric.margin
        else f"The primary metric {metric.key} sets the size: a gain of {size} must be found."
    )
    others = [each for each in design.metrics if each is not metric]
    if any(each.role == "primary" for each in others):
        without = Forecast(design.model_copy(update={"metrics": others})).needed
        if (times := plan.sample_size / without) >= _NOTABLE:
            return (
                f"{cause} That takes {wording.figure(times, 2 + (times >= 99))} times the "
                f"{wording.whole(without)} units that the plan would need without it."
            )
    return cause
