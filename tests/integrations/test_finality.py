"""`sync` sends nothing whose values may still grow."""

import sqlite3
from contextlib import closing

import pytest

from peekproof.integrations.warehouse.finality import leaves_out_recent_units

ROWS = "SELECT unit, variant, purchase FROM units"


@pytest.mark.parametrize(
    ("condition", "final"),
    [
        ("e.exposed_at < now() - INTERVAL '8 days'", True),
        ("DATE(exposed_at) <= CURRENT_DATE - 8", True),
        ("exposed_at < DATEADD(day, -8, GETDATE())", True),
        ("exposed_at + INTERVAL '7 days' < now()", True),
        ("exposed_at < now()", False),
        ("exposed_at < now() AND total - refund > 0", False),
        ("exposed_at > now() - INTERVAL '30 days'", False),
        ("exposed_at <= ordered_at AND ordered_at < now() - INTERVAL '1 day'", False),
        ("ordered_at < exposed_at + INTERVAL '7 days'", False),
        ("true -- AND exposed_at < now() - INTERVAL '8 days'", False),
    ],
)
def test_a_query_may_leave_out_the_recent_units_itself(condition, final):
    assert leaves_out_recent_units(f"{ROWS} WHERE {condition}") == final


def test_any_other_needs_a_window(server, key, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop, shop:
        shop.execute("CREATE TABLE units (unit, variant, purchase, exposed_at)")
        rows = [(n, "ab"[n % 2], n % 5 == 0) for n in range(40)]
        shop.executemany("INSERT INTO units VALUES (?, ?, ?, '2020-01-01')", rows)
    metrics = [{"key": "purchase", "type": "binary", "window": "none"}]
    plan = {"key": key, "source": "totals", "sample_size": 1000, "metrics": metrics}
    server.client.post("/v1/experiments", json=plan | {"variants": ["a", "b"]}).raise_for_status()

    def sync(sql):
        (query := tmp_path / "query.sql").write_text(sql)
        return server.run("sync", key, "--url", f"sqlite:///{tmp_path}/shop.db", "--sql", query)

    assert "--window none" in sync(ROWS).stderr
    assert server.client.get(f"/v1/experiments/{key}/status").json()["units"] == {"a": 0, "b": 0}
    assert "40 units" in sync(f"{ROWS} WHERE exposed_at < date('now', '-8 days')").stdout
