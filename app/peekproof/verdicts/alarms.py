"""An alarm in words."""

from peekproof.design.metric import Metric
from peekproof.looks.results import Figures, Observed
from peekproof.verdicts.serving import HOW_TO_WITHDRAW


def alarm_summary(metric: Metric, control: str, variant: str, figures: Figures | None) -> str:
    """A blind experiment gives no `figures`."""
    extent = "beyond its margin" if metric.margin else "by over a tenth"
    text = f"Alarm: so far, {variant} is worse than {control} on {metric.key} {extent}"
    if figures:
        text += (
            f" ({_figure(metric, figures.treatment)}, against {_figure(metric, figures.control)})"
        )
    return f"{text}. {_advice(metric, variant)}"


def collapse_summary(metric: Metric, control: str, variant: str) -> str:
    """The figures since the launch would not show it."""
    return (
        f"Alarm: {metric.key} has lately collapsed in {variant}, against its own earlier rate and "
        f"against {control}. Either {variant} broke or its feed did. {_advice(metric, variant)}"
    )


def past_alarm_summary(metric: Metric, variant: str) -> str:
    """Once something else is served, the figures so far mix two experiences."""
    return f"Alarm: {variant} was doing worse on {metric.key} when its comparison was paused."


def _advice(metric: Metric, variant: str) -> str:
    unless = ", unless its outcomes are only late" * (metric.window != "none")
    return f"This is no verdict, but consider withdrawing {variant}{unless}. {HOW_TO_WITHDRAW}"


def _figure(metric: Metric, arm: Observed) -> str:
    if metric.is_binary:
        return f"{round((arm.mean or 0) * arm.n):,} of {arm.n:,} units"
    return f"{arm.mean or 0:,.4g} over {arm.n:,} units"
