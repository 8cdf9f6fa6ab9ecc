from datetime import timedelta

import numpy as np
import pytest

from peekproof.design.registration import Registration
from peekproof.engine.outlook import outlook_of
from peekproof.engine.work import new_experiment
from peekproof.health.periods import PERIOD, Periods
from peekproof.planning.plan import PlanRequest, freeze, make_plan
from peekproof.timing import DAY, to_micros
from tests.live import START, plan
from tests.shop import WEEKLY

PLAN = plan(WEEKLY | {"baseline": 0.1, "mde": {"relative": 0.1}}, sample_size=32_000)
LAUNCH = to_micros(START)


@pytest.fixture(scope="module")
def experiment():
    return new_experiment(*freeze(Registration.model_validate(PLAN)), LAUNCH)


def traffic(*daily):
    each = np.repeat(daily, DAY // PERIOD) * PERIOD // DAY // 2
    counts = {LAUNCH // PERIOD + at: [int(n)] * 2 for at, n in enumerate(each) if n}
    return Periods(counts, [LAUNCH + len(daily) * DAY - 1] * 2)


def day(moment):
    return pytest.approx((moment - START) / timedelta(days=1), abs=0.01)


def test_at_first_it_is_the_plan(experiment):
    days = make_plan(PlanRequest.model_validate(PLAN | {"units_per_day": 2000})).days
    outlook = outlook_of(experiment, traffic(2000, 2000))
    assert [days.largest, days.no_effect, days.at_mde] == list(map(day, outlook[1:]))


def test_it_moves_on_while_there_is_no_decision(experiment):
    early, late = (outlook_of(experiment, traffic(*[2000] * days)) for days in (2, 16))
    assert early.no_effect < START + timedelta(days=16) < late.no_effect < late.latest
    assert outlook_of(experiment, traffic(*[2000] * 40)) is None


def test_trials_before_the_launch_and_a_ramp_do_not_slow_the_pace(experiment):
    assert outlook_of(experiment, traffic(8)) is None
    assert outlook_of(experiment, traffic(8, 0, 0, 2000, 2000)).units_per_day == 2000
    ramped = outlook_of(experiment, traffic(200, 200, 2000), steady_since=LAUNCH + 2 * DAY)
    assert ramped.units_per_day == 2000
