"""An alarm withdraws its variant, unless that variant's values may only be on their way."""

from datetime import timedelta

import pytest

from peekproof.timing import SECOND, from_micros
from tests.live import PURCHASE, Live, rate, units

MINUTE = 60 * SECOND


class Shop:
    """Exposes everyone, and lets ten minutes pass, in the first of which a tenth buy."""

    def __init__(self, api, monkeypatch):
        self.service = api.app.state.service
        self.live = Live(api, PURCHASE | {"window": "P7D"}, on_alarm="withdraw", grace="PT10M")
        clock, self.ahead = self.service.recorder.clock, -20 * MINUTE
        monkeypatch.setattr(self.service.recorder, "clock", lambda: clock() + self.ahead)
        self.start = from_micros(clock() + self.ahead)
        self.events = units(control=rate(0.1, 400), green=rate(0.1, 400))
        self.live.send([e | {"values": None, "time": self.start} for e in self.events])
        self.ahead += 10 * MINUTE

    def send(self, variant):
        time = self.start + timedelta(minutes=1)
        self.take([e | {"time": time} for e in self.events if e["variant"] == variant])

    def visit(self):
        self.take([e | {"values": None, "time": self.start} for e in units(control=[0], green=[0])])

    def take(self, events):
        self.live.send(events)
        experiment = self.service.board.flags[self.live.key].experiment
        self.live.api.portal.call(
            self.service.writer.run, self.service.recorder.analyse, experiment
        )

    def withdrawn(self):
        self.live.api.portal.call(self.service.withdrawals.heed_alarms)
        return self.live.status["serving"]["withdrawn"]


@pytest.fixture
def shop(api, monkeypatch):
    return Shop(api, monkeypatch)


def test_values_that_come_as_they_happen_withdraw_at_once(shop):
    events = units(control=rate(0.1, 400), green=rate(0, 400))
    shop.take([event | {"time": shop.start} for event in events])
    assert shop.withdrawn() == ["green"]


def test_a_lump_withdraws_once_the_grace_is_over(shop):
    shop.send("control")
    assert "green is doing harm on purchase" in str(shop.live.status["health"])
    shop.ahead += 8 * MINUTE
    shop.visit()
    assert (shop.withdrawn(), shop.live.status["alarms"]) == ([], [])
    shop.ahead += 2 * MINUTE
    shop.visit()
    assert shop.withdrawn() == ["green"]


def test_a_lump_for_each_variant_in_turn_withdraws_nothing(shop):
    shop.send("control")
    assert shop.withdrawn() == []
    shop.ahead += 5 * MINUTE
    shop.send("green")
    shop.ahead += 5 * MINUTE
    shop.visit()
    assert shop.withdrawn() == []
    assert shop.live.status["alarms"] == []
