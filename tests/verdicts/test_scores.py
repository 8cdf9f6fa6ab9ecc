"""What the status says of paired scores that must outweigh an unseen failure."""

import numpy as np
import pytest
from scipy.stats import norm

from peekproof.stats.worst_case import high_score, worst_case_z
from tests.live import REVENUE, around

NEW = np.array(around(80, 100)) + np.tile([0.5, 0.5, -0.5, -0.5], 25)


def status_after(register, gain, **fields):
    rig = register(REVENUE | fields, design="paired", sample_size=100)
    arms = {"control": around(80, 100), "green": (NEW + gain).tolist()}
    rig.send(
        [
            {"unit": unit, "variant": variant, "values": {"revenue": scores[unit]}}
            for unit in range(100)
            for variant, scores in arms.items()
        ]
    )
    return rig.status


@pytest.mark.parametrize(("gain", "named"), [(0, False), (1.5, True), (10, False)])
def test_the_summary_says_when_only_an_unseen_failure_holds_the_verdict(register, gain, named):
    summary = status_after(register, gain)["summary"]
    assert ("outright failure" in summary, "as the `cap`" in summary) == (named, named)


def test_the_units_to_settle_outweigh_that_failure(register):
    result = status_after(register, 2, mde={"absolute": 3})["results"][0]
    pairs, reach = result["units_to_settle"], high_score(82, NEW.std())
    z = worst_case_z(np.array(3.0 * pairs), pairs * (9 + 0.25), reach)
    assert z == pytest.approx(norm.ppf(0.975) + norm.ppf(0.8), abs=0.03)
