"""Exposures come live, and their outcomes only once the planned sample's windows have ended."""

from datetime import UTC, datetime, timedelta

import pytest

import peekproof

START = datetime(2026, 3, 2, tzinfo=UTC)
DAYS, A_DAY = 10, 120
BOUGHT = {"key": "bought", "type": "binary", "window": "P1D"}
REFUNDED = BOUGHT | {"key": "refunded", "role": "guardrail", "direction": "decrease"}


class Shop:
    def __init__(self, *metrics, **fields):
        self.now = START
        plan = {"variants": ["old", "new"], "sample_size": DAYS * A_DAY, "metrics": metrics}
        self.test = peekproof.Experiment(plan | fields, clock=lambda: self.now)

    def run(self, *outcomes):
        """Each day's exposures, with the given outcomes of those units."""
        for day in range(DAYS):
            units = range(day * A_DAY, (day + 1) * A_DAY)
            self.now += timedelta(days=1)
            self.test.send({"unit": u, "variant": variant(u), "time": came(u)} for u in units)
            self.test.send(e for e in outcomes if came(units[0]) <= e["time"] < self.now)
        return self.wait()

    def wait(self):
        for _ in range(6):
            self.now += timedelta(hours=12)
            status = self.test.status
        return status


def variant(unit):
    return ("old", "new")[unit % 2]


def came(unit):
    return START + timedelta(days=unit / A_DAY)


def outcomes(name, old, new, prefix=""):
    """For so many units in forty."""
    units = [u for u in range(DAYS * A_DAY) if u // 2 * 7 % 40 < (old, new)[u % 2]]
    return [{"unit": f"{prefix}{u}", "values": {name: 1}, "time": came(u)} for u in units]


# A z of about 2.6, which only the final look's boundary lets through.
ORDERS = outcomes("bought", 12, 15)


@pytest.mark.parametrize("method", ["anytime", "fixed"])
@pytest.mark.parametrize(
    "meanwhile",
    [[], outcomes("bougth", 12, 15), outcomes("bought", 12, 15, prefix="user-")],
    ids=["nothing", "another name", "other ids"],
)
def test_the_final_look_waits_for_the_first_outcome(method, meanwhile):
    shop = Shop(BOUGHT, method={"type": method})
    assert shop.run(*meanwhile).verdict == "continue"
    shop.test.send(ORDERS)
    assert shop.wait().verdict == "better"


def test_it_is_still_to_come_after_a_stop():
    shop = Shop(BOUGHT)
    shop.run()
    shop.test.stop()
    assert shop.wait().verdict == "inconclusive"
    shop.test.send(ORDERS)
    assert shop.wait().verdict == "better"


def test_a_guardrails_final_look_waits_too():
    shop = Shop(BOUGHT, REFUNDED | {"margin": {"absolute": 0.04}})
    assert shop.run(*ORDERS).verdict == "continue"
    shop.test.send(outcomes("refunded", 4, 4))
    assert shop.wait().verdict == "better"
