"""Whether linking ids can have favoured a variant: signing in may be that variant's doing."""

from collections.abc import Iterator

import numpy as np

from peekproof.health.grading import Symptom, split_text
from peekproof.health.symptoms import Symptoms
from peekproof.stats.arrays import Ints
from peekproof.units.effects import Count


def alias_symptoms(symptoms: Symptoms, shares: list[float]) -> Iterator[Symptom]:
    """None until a unit has a link.

    A visitor who proves to be someone already exposed stops being a unit. If a variant makes more
    of its visitors sign in, it loses more of them, and those that it keeps are a chosen few. The
    split of all units shows that too, but only once the bias is large.
    """
    exposed, linked, doubted, apart = map(
        symptoms.counts, (Count.EXPOSED, Count.LINKED, Count.DOUBTED, Count.APART)
    )
    if not (linked.any() or doubted.any()):
        return
    merged, units = (doubted - apart).sum(axis=1), exposed.sum(axis=1)

    def uneven() -> str:
        return (
            "People who were exposed under two ids are found more often in one variant"
            f"{_split(doubted, symptoms)}. Each counts once, so the variants no longer hold like "
            "people. Where a variant changes who signs in, expose only signed-in users, or only "
            "visitors, with no aliases and their outcomes under the same id."
        )

    def flattered() -> str:
        rates = " : ".join(f"{rate:.1%}" for rate in linked[-1] / np.maximum(exposed[-1], 1))
        return (
            f"One variant's units have a second id more often ({rates}). What people do under "
            "that id is seen only once it is linked. That is harmless if all of it follows a "
            "sign-in here. If they also buy elsewhere, as in an app, the variant gains that gap "
            "times what one of them buys there, which can make a false win."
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
    yield Symptom("aliases", "fail", symptoms.departs(doubted, np.array(shares)), uneven)
    yield Symptom("aliases", "warn", apart.sum(axis=1) > 0, twice)
    if not symptoms.blind:
        yield Symptom("aliases", "warn", symptoms.share_differs(linked, exposed), flattered)


def _split(counts: Ints, symptoms: Symptoms) -> str:
    return "" if symptoms.blind else f" ({split_text(counts[-1])})"
