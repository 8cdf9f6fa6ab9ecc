"""The checks that read the estimates. They never hold back a look."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from peekproof.health.grading import Symptom, warning
from peekproof.looks.hindsight import Doubt


def doubt_symptoms(doubts: list[Doubt], grounds: Collection[tuple[str, str]]) -> Iterator[Symptom]:
    """`grounds` are the metrics and variants whose contradiction would void the verdict."""
    dominated = [doubt for doubt in doubts if doubt.dominated]
    yield warning(
        "outliers",
        dominated,
        f"One unit or a few give almost all of the variance of {_metrics(dominated)}, so its "
        "interval is wide and its estimate may be far off. If they are bots or errors, register "
        "again with a `cap`.",
    )
    if thin := [doubt for doubt in doubts if doubt.thin]:
        yield warning(
            "outliers",
            True,
            f"A variant's quantile of {_metrics(thin)} rests on one unit or a few. If hardly any "
            "others have a value, check that theirs are being sent. If those few are bots, leave "
            "them out, or send only a few of each unit's values.",
        )
    if overcapped := [doubt for doubt in doubts if doubt.overcapped]:
        yield warning(
            "outliers",
            True,
            f"The cap of {_metrics(overcapped)} clips over a third of its values, so the result "
            "says little of their size. The first values, which fixed it, were unlike the rest. "
            "Register again with a number as the `cap`.",
        )
    if unbalanced := [doubt for doubt in doubts if doubt.unbalanced]:
        yield warning(
            "covariates",
            True,
            f"The history or another covariate of {_metrics(unbalanced)} differs between variants "
            "by more than chance, so the result is not adjusted. If some has been sent for one "
            "variant only, send the rest. Otherwise its times may be wrong, or assignment may not "
            "be random.",
        )
    if suspects := [doubt for doubt in doubts if doubt.suspect]:
        yield warning(
            "late_events",
            True,
            f"So far {suspects[0].variant} is doing harm on {suspects[0].metric}, but one "
            "variant's values came in a burst, and another's may be on their way. The alarm sounds "
            "if that still stands after the `grace`, once the units have doubled, or at `settle`.",
        )
    undone = [d for d in doubts if d.contradicted and (d.metric, d.variant) in grounds]
    latest = max((doubt.turned_in for doubt in undone), default=0)
    later = f"The latest {latest:,} units" if latest else "Later data"
    reversal = warning(
        "effect_drift",
        undone,
        f"{later} contradict the decision on {_metrics(undone)}. The effect has changed since, "
        "late values have corrected it, or the decision was chance.",
    )
    yield replace(reversal, state="fail")
    drifted = [doubt for doubt in doubts if doubt.drifted or doubt.contradicted]
    yield warning(
        "effect_drift",
        drifted,
        f"The effect on {_metrics(drifted)} since the decision differs from that before it. It "
        "may be changing over time, as novelty effects do.",
    )


def _metrics(doubts: Iterable[Doubt]) -> str:
    return ", ".join(dict.fromkeys(doubt.metric for doubt in doubts))
