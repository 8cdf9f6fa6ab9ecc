"""Whether linking ids can have favoured a variant: signing in may be that variant's doing."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import inf, sqrt

import numpy as np

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.health.grading import Symptom, split_text
from peekproof.health.periods import Periods
from peekproof.health.symptoms import Symptoms
from peekproof.looks.leeway import Gap, Leeway, Leeways
from peekproof.stats.arrays import Ints
from peekproof.units.effects import Count, Effects
from peekproof.units.layout import Layout
from peekproof.units.records import Passed


def alias_symptoms(
    symptoms: Symptoms, shares: list[float], registration: Registration, rule: Rule
) -> Iterator[Symptom]:
    """None until a unit has a link.

    A visitor who proves to be someone already exposed stops being a unit. If a variant makes more
    of its visitors sign in, it loses more of them, and those that it keeps are a chosen few. Looks
    allow for that only in a metric with a window.
    """
    exposed, linked, doubted, apart = map(
        symptoms.counts, (Count.EXPOSED, Count.LINKED, Count.DOUBTED, Count.APART)
    )
    if not (linked.any() or doubted.any()):
        return
    merged, units = (doubted - apart).sum(axis=1), exposed.sum(axis=1)
    deciding = (metric for metric in registration.metrics if metric.role != "secondary")
    allowed = rule.allows_for_merges and all(metric.window != "none" for metric in deciding)

    def uneven() -> str:
        remedy = "Intervals are wider by as much as that could explain. " * allowed
        return (
            "People who were exposed under two ids are found more often in one variant"
            f"{_split(doubted, symptoms)}. Each counts once, so the variants no longer hold like "
            f"people. {remedy}Where a variant changes who signs in, expose only signed-in "
            "users, or only visitors, with no aliases and their outcomes under the same id."
        )

    def twice() -> str:
        return (
            f"Units of people who count more than once: {apart[-1].sum():,}. Each id had a final "
            "value before the link came. Send an alias as soon as someone signs in."
        )

    def diluted() -> str:
        share = min(merged[-1] / max(units[-1], 1) * (1 - np.dot(shares, shares)), 1)
        return (
            f"New visitors who proved on signing in to be units already: {merged[-1]:,}. They had "
            f"been randomised afresh, so about {share:.1%} of units may have seen a second "
            "variant, which dilutes the effect."
        )

    some = merged * symptoms.limits.conflicts_warn_one_in > units
    yield Symptom("variant_conflicts", "warn", some, diluted)
    departs = symptoms.departs(doubted, np.array(shares))
    yield Symptom("aliases", "warn" if allowed else "fail", departs, uneven)
    yield Symptom("aliases", "warn", apart.sum(axis=1) > 0, twice)
    if not symptoms.blind:
        yield uneven_links(symptoms, rule)


def uneven_links(symptoms: Symptoms, rule: Rule) -> Symptom:
    exposed, linked = symptoms.counts(Count.EXPOSED), symptoms.counts(Count.LINKED)

    def flattered() -> str:
        rates = " : ".join(f"{rate:.1%}" for rate in linked[-1] / np.maximum(exposed[-1], 1))
        remedy = bool(rule.calendar) * (
            "With a window, results allow for such a person doing as much unseen as they did "
            "before the exposure, or as an average unit does in all. "
        )
        return (
            f"One variant's units have a second id more often ({rates}). What people do under "
            "that id, as in an app, is seen only once it is linked, which flatters that variant. "
            + remedy
            + "An outcome that is sent under the exposed id has no such doubt."
        )

    return Symptom("aliases", "warn", symptoms.share_differs(linked, exposed), flattered)


def before_merges(symptoms: Symptoms) -> Symptoms:
    """For a test of the split. New visitors who were taken out had been randomised as any other."""
    return replace(symptoms, counts=lambda _: symptoms.counts(Count.EXPOSED) + _merged(symptoms))


def shares_left(symptoms: Symptoms, shares: list[float]) -> list[float]:
    """The split to expect of the units that are left."""
    exposed = symptoms.counts(Count.EXPOSED)[-1] + 1
    left = np.array(shares) * exposed / (exposed + _merged(symptoms)[-1])
    return list(left / left.sum())


def leeways_of(
    layout: Layout, count: Callable[[Count], list[int]], periods: Periods, effects: Effects
) -> Leeways:
    passed, now = effects.passed, max(*effects.horizons.values(), *periods.latest, 0)
    exposed, linked = np.array(count(Count.EXPOSED)), np.array(count(Count.LINKED))
    merged, leeways = np.subtract(count(Count.DOUBTED), count(Count.APART)), Leeways()
    for treatment in range(1, len(exposed)) if exposed[0] and linked.any() else ():
        if not (units := exposed[pair := [0, treatment]]).all():
            continue
        gaps = _gap(linked[pair], units), _gap(merged[pair], units + merged[pair])
        fewer = int(units[int(gaps[0].size < 0)])
        for position in layout.windowed if any(gap.weight for gap in gaps) else ():
            metric = layout.registration.metrics[position]
            inputs = (passed.get(layout.named[name].position) for name in metric.inputs)
            # Any one of a funnel's steps, or of a ratio's parts, may be what a unit lacked.
            own = max(filter(None, inputs), key=lambda each: each.units, default=Passed())
            # Looks estimate whole windows. Young units have had only a part of theirs, and a feed
            # that began at the launch shows only a part of the first units' past.
            window = metric.window_micros or 1
            after = periods.covered(window, now - metric.delay_micros, 1)
            before = periods.covered(window, own.since, -1)
            leeways.setdefault(position, {})[treatment] = Leeway(
                *gaps,
                linked_share=float(linked.sum() / exposed.sum()),
                passed=min(own.units / int(linked.sum()) / after, 1),
                earlier=own.earlier / int(linked.sum()) / before,
                unclaimed=inf if own.shared else effects.unclaimed / fewer,
                amount=_amount(metric, own),
            )
    return leeways


def _amount(metric: Metric, passed: Passed) -> float:
    if metric.kind.sketched or len(metric.outcomes) > 1:
        return inf
    return 1.0 if metric.is_binary else passed.total / max(passed.units, 1)


def _gap(part: Ints, whole: Ints) -> Gap:
    (control, treatment), pooled = part / whole, min(part.sum() / whole.sum(), 1)
    return Gap(float(treatment - control), sqrt(pooled * (1 - pooled) * (1 / whole).sum()))


def _merged(symptoms: Symptoms) -> Ints:
    return symptoms.counts(Count.DOUBTED) - symptoms.counts(Count.APART)


def _split(counts: Ints, symptoms: Symptoms) -> str:
    return "" if symptoms.blind else f" ({split_text(counts[-1])})"
