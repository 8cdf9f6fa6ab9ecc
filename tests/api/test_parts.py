"""Large requests are taken a part at a time, which changes nothing that a client sees."""

import pytest
from sqlalchemy import exc

from peekproof.service import fan_out, writer
from peekproof.units.ledger import Ledger
from tests.live import REVENUE, Live, counts

CSV = "unit,variant,purchase\n" + "".join(
    f"u{n % 23},{['control', 'green'][n % 23 % 2]},{n % 23 % 3 == 0}\n" for n in range(25)
)


@pytest.mark.parametrize("copies", [1, 3, 4, 20_000])
def test_values_for_many_experiments_get_one_receipt(api, key, monkeypatch, copies):
    monkeypatch.setattr(fan_out, "_AT_ONCE", copies)
    summed = Live(api, REVENUE | {"field": key}, REVENUE | {"key": "own", "field": f"{key}+"})
    binary = Live(api, REVENUE | {"field": key, "type": "binary"})
    for live in (summed, binary):
        live.send([{"unit": unit, "variant": "green"} for unit in "abc"])
    events = [
        {"unit": "a", "values": {key: 1, f"{key}+": 5}},
        {"unit": "b", "values": {key: 7}},
        {"unit": "c", "variant": "green"},
        {"unit": "a", "values": {key: 1}},
        {"unit": "a", "values": {f"{key}+": 6}},
    ]
    receipt = api.post("/v1/events", json=events).json()
    assert counts(receipt) == {"accepted": 1, "duplicates": 1, "conflicts": 1, "rejected": 2}
    assert [error["index"] for error in receipt["errors"]] == [1, 2]
    assert receipt["errors"][0]["detail"].startswith(binary.key)
    assert [live.result["treatment"]["mean"] for live in (summed, binary)] == [4, 1]


def test_a_file_in_parts_is_checked_whole_and_can_be_sent_again(api, monkeypatch):
    monkeypatch.setattr(writer, "_EVENTS_AT_ONCE", 10)
    live, record = Live(api), Ledger.record

    def fail_in_the_last_part(ledger, keys, entries):
        if len(keys) == 5:
            raise exc.OperationalError("INSERT", None, OSError("The disk is full."))
        return record(ledger, keys, entries)

    assert "line 27" in str(live.send(CSV + "z,green,7\n", expect=422)["errors"])
    assert live.status["units"] == {"control": 0, "green": 0}
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "record", fail_in_the_last_part)
        live.send(CSV, expect=503)

    again = counts(live.send(CSV))
    assert again["duplicates"] >= 20
    assert again.get("accepted", 0) + again["duplicates"] == 25
    assert live.status["units"] == {"control": 12, "green": 11}


def test_a_request_in_parts_gets_one_receipt(api, monkeypatch):
    monkeypatch.setattr(writer, "_EVENTS_AT_ONCE", 3)
    live = Live(api)
    events = [{"unit": n % 9, "variant": "blue" if n == 7 else "green"} for n in range(11)]
    receipt = live.send(events, 422)
    assert counts(receipt) == {"accepted": 8, "duplicates": 2, "rejected": 1}
    assert [error["index"] for error in receipt["errors"]] == [7]
    assert live.status["pipeline"]["rejected_events"] == 1
