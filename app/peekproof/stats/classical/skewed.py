"""The t tests with the live monitor's correction for skew (see `stats.studentized`).

They hold their level on lopsided scores once the sample has shown some of the long tail, and err
on the safe side in large samples.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from peekproof.stats import means
from peekproof.stats.arrays import Floats
from peekproof.stats.classical.finding import Ends, Finding
from peekproof.stats.classical.means import paired_t, welch_t
from peekproof.stats.classical.rates import Rate, over_all_rows
from peekproof.stats.classical.rounding import differences
from peekproof.stats.moments import Moments, monomials
from peekproof.stats.studentized import Estimate, Studentized


@np.errstate(all="ignore")
def paired_skew_corrected_t(control: Floats, treatment: Floats) -> Finding:
    """Tests the mean of the differences that are not zero, and scales it by their share."""
    gaps = differences(control, treatment)
    differing = gaps[gaps != 0]
    zeros = np.zeros_like(differing)
    if len(differing) < 2 or (plain := paired_t(zeros, differing)).obstacle:
        return paired_t(control, treatment)
    scale = float(np.ptp(differing))
    finding = _corrected(plain, means.paired(_moments(zeros, differing / scale)), scale)
    return over_all_rows(finding, Rate(len(differing), len(gaps)))


@np.errstate(all="ignore")
def independent_skew_corrected_t(control: Floats, treatment: Floats) -> Finding:
    if (plain := welch_t(control, treatment)).obstacle:
        return plain
    scale = float(max(np.ptp(control), np.ptp(treatment)))
    estimate = means.independent(_moments(control / scale), _moments(treatment / scale), 1)
    return _corrected(plain, estimate, scale)


def _moments(*columns: Floats) -> Moments:
    centred = [column - column.mean() for column in columns]
    sums = [
        np.prod([centred[at] for at in term], axis=0).sum() if term else len(columns[0])
        for term in monomials(len(columns), 3)
    ]
    return Moments(np.array([column.mean() for column in columns]), np.array(sums, float)[:, None])


def _corrected(plain: Finding, estimate: Estimate, scale: float) -> Finding:
    evidence = Studentized(estimate, min_units=2)
    z = float(evidence.z()[0])

    def interval(alpha: float) -> Ends:
        reach = -float(special.ndtri(alpha / 2))
        return scale * evidence.difference_at(0, reach), scale * evidence.difference_at(0, -reach)

    p_value = 2 * float(special.ndtr(-abs(z)))
    return replace(plain, statistic=z, p_value=p_value, interval=interval, degrees_of_freedom=None)
