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

    def uneven() -> str:
        return (
            "People who were exposed under two ids are found more often in one variant"
            f"{_split(doubted, symptoms)}. Each counts once, so the variants no longer hold like "
            "people. Where a variant changes who signs in, expose only signed-in users, or only "
            "visitors, with no aliases and their outcomes under the same id."
        )

    def flattered() -> str:
        return (
            f"One variant's units have a second id more often{_split(linked, symptoms)}. What "
            "people do under that id is seen only once it is linked. That is harmless if all of it "
            "follows a sign-in here, but flatters the variant if they also buy elsewhere."
        )

    def twice() -> str:
        return (
            f"Units of people who count more than once: {apart[-1].sum():,}. Each id had a final "
            "value before the link came. Send an alias as soon as someone signs in."
        )

    yield Symptom("aliases", "fail", symptoms.departs(doubted, np.array(shares)), uneven)
    yield Symptom("aliases", "warn", apart.sum(axis=1) > 0, twice)
    if not symptoms.blind:
        yield Symptom("aliases", "warn", symptoms.share_differs(linked, exposed), flattered)


def _split(counts: Ints, symptoms: Symptoms) -> str:
    return "" if symptoms.blind else f" ({split_text(counts[-1])})"
