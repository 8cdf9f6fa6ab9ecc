import pytest

from peekproof.serving import board
from tests.live import REVENUE, Live
from tests.serving.test_outages import service_on


@pytest.mark.parametrize("reader", ["experiment", "catalogue"])
def test_a_replica_gives_its_next_outcome_to_a_reader_made_on_another(
    reader, tmp_path, monkeypatch
):
    monkeypatch.setattr(board, "_LEASE_SECONDS", 0.5)
    monkeypatch.setattr(board, "_PAUSE_SECONDS", 60)
    url = f"sqlite:///{tmp_path}/test.db"
    order = {"unit": "ann", "values": {"revenue": 5}, "id": 1, "time": "2026-01-01T00:00:00Z"}
    with service_on(url) as one, service_on(url) as other:
        assert other.post("/v1/events", json=order).json()["ignored"] == 1
        if reader == "experiment":
            Live(one, REVENUE | {"window": "P7D"})
        else:
            one.put("/v1/metrics/revenue", json={"type": "mean", "window": "P7D"})
        assert other.post("/v1/events", json=order).json()["accepted"] == 1
