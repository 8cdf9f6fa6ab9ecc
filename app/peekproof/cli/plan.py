"""`peekproof plan`: how many units a test needs, and what it can find. No server needed."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from peekproof.cli.files import read_plan
from peekproof.design.metric import Direction

_METRIC, _TEST, _OUTPUT = "The metric", "The test", "The report"


def _option(text: str, panel: str, *names: str, default: str | bool = False) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=default)


def plan(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="A registration as JSON, or - for standard input. Options override it."
        ),
    ] = None,
    baseline: Annotated[
        float | None, _option("The control's rate, mean or quantile.", _METRIC)
    ] = None,
    sd: Annotated[float | None, _option("The values' standard deviation.", _METRIC)] = None,
    quantile: Annotated[float | None, _option("0.95 plans a p95.", _METRIC)] = None,
    quantile_sd: Annotated[
        float | None, _option("In place of --sd: its standard error × √units.", _METRIC)
    ] = None,
    mde: Annotated[
        float | None, _option("The least gain that matters: 0.01 is one point.", _METRIC)
    ] = None,
    relative_mde: Annotated[
        float | None, _option("The same as a share of the baseline: 0.1 is 10%.", _METRIC)
    ] = None,
    direction: Annotated[
        Direction | None, _option("Which way is good.", _METRIC, default="increase")
    ] = None,
    correlation: Annotated[
        float | None, _option("Between paired scores, or else with a covariate.", _METRIC)
    ] = None,
    window: Annotated[
        str | None, _option("How long an outcome may take, such as P7D.", _METRIC, default="none")
    ] = None,
    delay: Annotated[
        str | None, _option("How long after exposure the window starts.", _METRIC)
    ] = None,
    min_duration: Annotated[
        str | None, _option("auto (a week), none, or such as P14D.", _TEST, default="auto")
    ] = None,
    sample_size: Annotated[
        int | None, _option("Units over all variants; gives the power and the least mde.", _TEST)
    ] = None,
    alpha: Annotated[
        float | None, _option("The chance of a false verdict.", _TEST, default="0.05")
    ] = None,
    power: Annotated[
        float | None, _option("The chance of finding the mde.", _TEST, default="0.8")
    ] = None,
    sides: Annotated[int | None, _option("1 or 2.", _TEST, default="2")] = None,
    variants: Annotated[
        int | None,
        typer.Option(min=2, max=20, help="How many, the control too.", rich_help_panel=_TEST),
    ] = None,
    weight: Annotated[
        list[float] | None, _option("A variant's share; repeat it, control first.", _TEST)
    ] = None,
    paired: Annotated[
        bool, _option("Every unit is scored under every variant.", _TEST, "--paired")
    ] = False,
    method: Annotated[
        Literal["anytime", "group_sequential", "mixture", "bayesian", "fixed"] | None,
        _option("The stopping rule.", _TEST, default="anytime"),
    ] = None,
    looks: Annotated[int | None, _option("For group_sequential.", _TEST, default="5")] = None,
    spending: Annotated[
        Literal["obrien_fleming", "pocock", "kim_demets", "hwang_shih_decani"] | None,
        _option("For group_sequential.", _TEST, default="obrien_fleming"),
    ] = None,
    parameter: Annotated[float | None, _option("Of the spending function.", _TEST)] = None,
    prior_sd: Annotated[float | None, _option("For bayesian.", _TEST)] = None,
    units_per_day: Annotated[float | None, _option("Traffic; gives the days.", _OUTPUT)] = None,
    first_day_share: Annotated[
        float | None,
        _option("The share of a window's outcomes that come on day 1.", _OUTPUT, default="0.5"),
    ] = None,
    real_share: Annotated[
        float | None,
        _option("The share of ideas that work; gives the chance that a win is false.", _OUTPUT),
    ] = None,
    boundaries: Annotated[bool, _option("Show the boundaries.", _OUTPUT, "--boundaries")] = False,
    as_json: Annotated[bool, _option("Print the API's JSON reply.", _OUTPUT, "--json")] = False,
) -> None:
    """Plan a test: solve for its sample size, its power, or the least effect that it can find."""
    from peekproof.cli.plan_report import show_plan
    from peekproof.cli.terminal import plain_console
    from peekproof.planning.plan import PlanRequest, make_plan

    rate = sd is None and quantile is None and quantile_sd is None
    if file is None and baseline is None and rate:
        raise typer.BadParameter("give a file, or figures: --baseline 0.1 --relative-mde 0.1")
    if file is None and rate and not 0 < (baseline or 0) < 1:
        raise typer.BadParameter("give a rate between 0 and 1 (10% is 0.1), or --sd for a mean")
    if mde is not None and relative_mde is not None:
        raise typer.BadParameter("give --mde or --relative-mde, not both")
    if file:
        text = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
        body = read_plan(text, file).model_dump(exclude_unset=True)
    else:
        kind = "binary" if rate else "mean" if quantile is None and not quantile_sd else "quantile"
        metric = {"key": "metric", "type": kind, "window": "none", "role": "primary"}
        if correlation is not None and not paired:
            metric["covariate"] = "covariate"
        body = {"metrics": [metric]}

    effect = _given(absolute=mde, relative=relative_mde) or None
    primary = next(metric for metric in body["metrics"] if metric["role"] == "primary")
    primary |= _given(
        baseline=baseline,
        sd=sd,
        quantile=quantile,
        quantile_sd=quantile_sd,
        mde=effect,
        direction=direction,
        correlation=correlation,
        window=window,
        delay=delay,
    )
    if variants or not file:
        count = variants or max(len(weight or ()), 2)
        names = [f"treatment {n}" for n in range(1, count)] if count > 2 else ["treatment"]
        body |= {"variants": ["control", *names], "weights": []}
    rule = _given(looks=looks, spending=spending, parameter=parameter, prior_sd=prior_sd)
    if method or rule:
        chosen = method or ("group_sequential" if prior_sd is None else "bayesian")
        filed = body.get("method", {})
        kept = filed if filed.get("type") == chosen else {}
        body["method"] = kept | ({"parameter": None} if spending else {}) | rule | {"type": chosen}
    body |= _given(
        sample_size=sample_size,
        alpha=alpha,
        power=power,
        sides=sides,
        weights=weight,
        design="paired" if paired else None,
        units_per_day=units_per_day,
        first_day_share=first_day_share,
        min_duration=min_duration,
        real_share=real_share,
    )
    request = PlanRequest.model_validate({"compare_methods": True} | body)
    result = make_plan(request)
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        show_plan(request, result, boundaries, plain_console())


def _given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
