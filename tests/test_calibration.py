"""The calibration benchmark at a size that finds gross errors in a few seconds."""

import pytest

from benchmarks.calibration.cells import CELLS

BY_NAME = {cell.name: cell for cell in CELLS}


@pytest.mark.parametrize(
    ("name", "experiments"),
    [
        ("statistic/rate-10%", 400),
        ("statistic/rate-1%-90-10", 300),
        ("statistic/rate-0.2%-95-5", 100),
        ("statistic/revenue-90-10", 300),
        ("statistic/normal-20", 1000),
        ("difference/rate-10%", 300),
        ("lift/normal-50", 500),
        ("skew/revenue-doubles", 300),
        ("method/obrien-fleming", 400),
        ("method/bayesian", 400),
        ("family/3-treatments-2-primaries", 300),
        ("family/4-segments", 300),
        ("cuped/ratio", 300),
        ("paired/rate-50", 500),
        ("paired/lognormal-1.5-200", 1000),
        ("arrival/lumps-of-200", 300),
        ("arrival/in-turn-trend", 200),
        ("totals/revenue-90-10-no-skewness", 200),
        ("stages/sooner", 1000),
        ("stages/revenue", 500),
        ("window/nightly", 150),
        ("timed/lumps-with-trend", 500),
        ("alarm/healthy-at-the-limit", 1000),
        ("doubt/sound-funnel", 100),
        ("turn/late", 400),
        ("turn/steady-guardrail", 300),
        ("p-value/3-plans", 400),
        ("power/mean", 600),
        ("scores/failures-2.0%-100", 300),
        ("scores/failures-out-of-100-100", 750),
        ("scores/long-tail-30", 1000),
        ("power/revenue-2%-10-90", 200),
        ("arrival/small-late-jump", 200),
        ("power/accuracy-paired", 400),
    ],
)
def test_the_cell_keeps_its_promises(name, experiments):
    cell = BY_NAME[name]
    assert cell.faults(cell.simulate(experiments), errors=3) == []


def test_the_simulation_catches_naive_peeking():
    measures = BY_NAME["methods/naive/0"].simulate(200)
    assert measures["power"] + measures["worse"] > 0.15
