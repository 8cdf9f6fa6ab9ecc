"""How far links between ids may have moved a comparison, which its tests and intervals allow for.

A variant may change who signs in. Those whom it signs in bring along what they do elsewhere, as in
an app, while their likes in the other variant do it unseen. No count can tell that from a true
gain, so a claim must hold both as it stands and with the most that they may have brought taken off.
"""

from math import inf

import numpy as np
from msgspec import Struct

from peekproof.stats.arrays import Floats
from peekproof.stats.evidence import Evidence

# Chance alone makes gaps of up to so many standard errors, and those bias nothing.
_CHANCE_Z = 2.0


class Gap(Struct, array_like=True, frozen=True):
    """The treatment's share of units of some kind, less the control's."""

    size: float
    se: float

    @property
    def weight(self) -> float:
        """Rises from 0 towards 1 as the gap is proven, so that no result jumps."""
        chance = _CHANCE_Z * self.se
        return 1 - (chance / self.size) ** 2 if abs(self.size) > chance else 0.0


class Leeway(Struct, array_like=True, frozen=True):
    """For one metric and treatment."""

    linked: Gap
    merged: Gap
    """New visitors who proved to be units already, and were taken out."""
    linked_share: float
    passed: float
    """The share of the linked units that will have a value under another id in their window."""
    earlier: float
    """The same in a window just before the exposure, which no variant can have caused."""
    unclaimed: float
    """The ids with values that no unit has, for each unit of the variant that links fewer."""
    amount: float
    """What such values come to for a unit that has any; infinite if they are not added up."""

    @property
    def most(self) -> float:
        """The bias, were all that links reveal to happen unseen in the other variant too."""
        units = min(abs(self.linked.size) * self.passed, self.unclaimed)
        return units and units * self.amount

    def slack(self, evidence: Evidence, side: int, critical: Floats) -> Floats:
        """What a z must have beyond `critical`, to show an effect on that side of a threshold."""
        control, treatment = evidence.means
        mean = np.maximum(abs(control), abs(treatment))
        having = self.passed * self.linked_share
        amount = np.minimum(self.amount, mean / having) if having else 0 * mean
        usual = self.passed * amount
        slack = self.merged.weight * abs(self.merged.size) * np.maximum(mean, usual) / evidence.se
        if not self.linked.weight:
            return np.asarray(slack)

        # Someone may buy elsewhere as a result of the visit, so a blank past proves nothing.
        unseen = np.minimum(np.maximum(mean, self.earlier * amount), usual)
        unseen = np.fmin(unseen, self.unclaimed * amount / abs(self.linked.size))
        slope = self.linked.weight * unseen / evidence.se
        if self.amount == inf:
            return np.asarray(slack + slope * abs(self.linked.size))
        # The z is then that of the value less `unseen` for each link. Where a link comes with the
        # value, as on signing up, that takes as much from the noise as from the effect.
        spread = np.sqrt(np.maximum(*evidence.variances) * (1 / self.linked_share - 1))
        correlation = np.nan_to_num((usual - mean) / spread).clip(0, 1)
        noise = slope * self.linked.se
        scale = np.sqrt(abs(1 - 2 * correlation * noise + noise * noise))
        gain = side * np.sign(control + treatment) * self.linked.size
        more = slope * gain + (scale - 1) * np.nan_to_num(critical, posinf=0)
        return np.asarray(slack + np.maximum(more, 0))


Leeways = dict[int, dict[int, Leeway]]
"""By metric and treatment, where there is any."""
