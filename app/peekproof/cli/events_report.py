"""What became of a file of events, as text for the terminal."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from peekproof.verdicts.status import Status

if TYPE_CHECKING:
    from peekproof.offline.replay import Replay


def show_counts(counts: dict[str, int], warnings: Iterable[str]) -> None:
    fates = ", ".join(f"{count:,} {fate.replace('_', ' ')}" for fate, count in counts.items())
    print(f"{sum(counts.values()):,} events: {fates}.")
    for warning in warnings:
        print(f"Warning: {warning}")


def show_status(status: Status) -> None:
    print("\nUnits: " + ", ".join(f"{name} {count:,}" for name, count in status.units.items()))
    arms: dict[str, dict[str, Any]] = {}
    for result in status.results:
        control = next(iter(status.units))
        figure = f"Quantile {result.quantile:g} of" if result.quantile else "Mean"
        name = f"{figure} {result.metric}" + (f", capped at {result.cap:g}" if result.cap else "")
        arms.setdefault(name, {control: result.control})[result.variant] = result.treatment
    for metric, by_variant in arms.items():
        estimated = _means(by_variant)
        observed = _means({name: arm.observed for name, arm in by_variant.items()})
        if estimated:
            print(f"{metric}: {estimated}")
        if observed and observed != estimated:
            print(f"  Unweighted and unadjusted, as SQL would give: {observed}")
    for result in status.results:
        for step in result.steps or ():
            shares = (f"{arm.mean or 0:.2%}" for arm in (step.treatment, step.control))
            print(f"So far, {result.variant} reached {step.step}: {', against '.join(shares)}")
    pipeline = status.pipeline
    for count, what in [
        (pipeline.open_units, "Units with a window still open"),
        (pipeline.waiting_units, "Units with values but no exposure"),
        (pipeline.late_values, "Values that came after their window had closed"),
        (pipeline.outside_values, "Values outside their unit's window"),
    ]:
        if count:
            print(f"{what}: {count:,}")
    for check in status.health:
        if check.state != "pass":
            print(f"Health ({check.state}) {check.check}: {check.detail}")
    print(f"\nVerdict: {status.verdict}. {status.summary}")


def _means(arms: dict[str, Any]) -> str:
    known = {name: arm for name, arm in arms.items() if arm and arm.mean is not None}
    return ", ".join(f"{name} {arm.mean:.6g} (n {arm.n:,})" for name, arm in known.items())


def replay_notes(replay: "Replay") -> Iterator[str]:
    for decision in replay.decisions:
        when = f"after {decision.units:,} units"
        if replay.started_at:
            day = (decision.at - replay.started_at).days + 1
            when += f", on day {day:,}, by {decision.at:%Y-%m-%d %H:%M:%S} UTC"
        yield f"Decided {when}: {decision.variant} is {decision.verdict} on {decision.metric}."
    if not replay.decisions:
        yield "No decision would have been reached."
    if replay.pipeline.open_units and replay.ended_at:
        yield (
            f"Windows that end after {replay.ended_at:%Y-%m-%d %H:%M:%S} UTC are left open. "
            "If the file is complete up to a later time, give it as the option `through`."
        )
