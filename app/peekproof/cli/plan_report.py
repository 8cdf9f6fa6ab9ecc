"""A plan as text for the terminal."""

from collections.abc import Iterator

from rich.console import Console

from peekproof.cli.terminal import table_of
from peekproof.planning.models import ExpectedSample, MethodCost, Plan, PlanRequest


def show_plan(request: PlanRequest, plan: Plan, boundaries: bool, console: Console) -> None:
    def show_table(titles: list[str], rows: list[list[str]]) -> None:
        console.print("", table_of(titles, rows, "right"))

    split = ", ".join(f"{name} {units:,}" for name, units in plan.per_variant.items())
    if request.paired:
        split = "each scored under every variant"
    headline = f"Up to {plan.sample_size:,} units ({split}), by the {request.method.type} method."
    console.print(headline, style="bold", soft_wrap=True)
    console.print("\n".join(_facts(request, plan)), soft_wrap=True)

    if len(plan.metrics) > 1:
        rows = [[metric.metric, metric.role, f"{metric.power:.1%}"] for metric in plan.metrics]
        show_table(["Metric", "Role", "Power"], rows)
    if plan.methods:
        titles = [f"At {request.power * 100:g}% power"]
        titles += ["Sample", "Most days"] if plan.days else ["Largest"]
        rows = [[cost.method, *_costs(cost)] for cost in plan.methods]
        show_table([*titles, "Mean, no effect", "Mean, at mde"], rows)
    if boundaries:
        rows = [
            [
                f"{bound.fraction:.1%}",
                *(_cell(z, ".4f") for z in (bound.z, bound.futility_z)),
                _cell(bound.cumulative_alpha, ".3g"),
            ]
            for bound in plan.boundaries
        ]
        show_table(["Sample", "Critical z", "Futility z", "Alpha spent"], rows)
    for warning in plan.warnings:
        console.print(f"\nWarning: {warning}", soft_wrap=True)


def _facts(request: PlanRequest, plan: Plan) -> Iterator[str]:
    sides = "two-sided" if request.sides == 2 else "one-sided"
    power = "" if plan.power is None else f" Power {plan.power:.1%}."
    yield f"Alpha {request.alpha:g}, {sides}.{power}"
    if mde := plan.mde:
        lift = f" ({mde.relative * 100:.3g}% of the baseline)" if mde.relative else ""
        yield f"It finds a gain of {mde.absolute:.4g}{lift} with {request.power * 100:g}% power."
    no_effect, at_mde = _means(plan.expected_sample_size)
    if not plan.days and no_effect and at_mde and min(no_effect, at_mde) < plan.sample_size:
        yield (
            f"Mean units to decide a treatment: {no_effect:,} with no effect, "
            f"{at_mde:,} at the mde."
        )
    if days := plan.days:
        fixed = plan.fixed_days and request.method.type != "fixed"
        beside = f"; a fixed test takes {plan.fixed_days:,.1f}" if fixed else ""
        yield f"It takes up to {days.largest:,.1f} days{beside}."
        if days.no_effect and days.at_mde and request.method.type != "fixed":
            yield f"Mean days: {days.no_effect:,.1f} with no effect, {days.at_mde:,.1f} at the mde."
    if plan.units_before_alarm:
        yield (
            f"If nobody can convert in a treatment, about {plan.units_before_alarm:,} units meet "
            "it before the alarm."
        )
    if plan.days and any(m.window != "none" and not m.quantile for m in request.metrics):
        yield (
            f"This assumes that {request.first_day_share:.0%} of a window's outcomes come on its "
            "first day (or quarter, if sooner)."
        )
    if plan.false_win_chance is not None and request.real_share:
        yield (
            f"If {request.real_share * 100:g}% of your ideas work, "
            f"{plan.false_win_chance:.0%} of significant results are false."
        )


def _means(expected: ExpectedSample) -> tuple[int | None, int | None]:
    return expected.no_effect, expected.at_mde


def _costs(cost: MethodCost) -> list[str]:
    """Days where they are known: beside them, the mean sample would be taken for those exposed."""
    if cost.days:
        return [f"{cost.sample_size:,}", *(f"{_cell(days, ',.1f')} d" for _, days in cost.days)]
    return [_cell(units, ",") for units in (cost.sample_size, *_means(cost.expected_sample_size))]


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
