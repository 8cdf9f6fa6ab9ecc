"""`sync` sends nothing whose values may still grow."""

import sqlite3
from contextlib import closing

import pytest

from peekproof.integrations.warehouse.finality import leaves_out_recent_units

ROWS = "SELECT unit, variant, purchase FROM units"
WEEK = "ordered_at < exposed_at + INTERVAL '7 days'"


@pytest.mark.parametrize(
    ("condition", "final"),
    [
        ("e.exposed_at < now() - INTERVAL '8 days'", True),
        ("DATE(exposed_at) <= CURRENT_DATE - 8", True),
        ("exposed_at < DATEADD(day, -8, GETDATE())", True),
        ("exposed_at + INTERVAL '7 days' < now()", True),
        ("exposed_at < TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 192 HOUR)", True),
        ("exposed_at < CURRENT_DATE - 1", False),
        ("exposed_at < now() - INTERVAL '12 hours'", False),
        ("exposed_at < now() - INTERVAL '8 days' OR total > 0", False),
        ("total > 0 OR exposed_at < now() - INTERVAL '8 days'", False),
        ("CASE WHEN exposed_at < now() - INTERVAL '8 days' THEN 1 ELSE 2 END > 0", False),
        ("exposed_at < now()", False),
        ("exposed_at < now() AND total - refund > 0", False),
        ("exposed_at > now() - INTERVAL '30 days'", False),
        ("exposed_at <= ordered_at AND ordered_at < now() - INTERVAL '1 day'", False),
        ("ordered_at < exposed_at + INTERVAL '7 days'", False),
        ("true -- AND exposed_at < now() - INTERVAL '8 days'", False),
    ],
)
def test_a_query_may_leave_out_the_recent_units_itself(condition, final):
    assert leaves_out_recent_units(f"{ROWS} JOIN orders ON {WEEK} WHERE {condition}") == final


@pytest.mark.parametrize(
    ("window", "final"),
    [
        ("ordered_at BETWEEN e.exposed_at AND DATE_ADD(e.exposed_at, INTERVAL 1 WEEK)", True),
        ("ordered_at < DATEADD(day, 7, e.exposed_at)", True),
        ("ordered_at < datetime(e.exposed_at, '+7 days')", True),
        (f"{WEEK} AND refunded_at < exposed_at + INTERVAL '30 days'", False),
        ("ordered_at < exposed_at + trial_length", False),
        ("ordered_at >= exposed_at", False),
    ],
)
def test_its_windows_must_be_seen_to_end_within_that_wait(window, final):
    sql = f"{ROWS} JOIN orders ON {window} WHERE exposed_at < now() - INTERVAL '8 days'"
    assert leaves_out_recent_units(sql) == final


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
    final = "exposed_at < date(exposed_at, '+7 days') AND exposed_at < date('now', '-8 days')"
    assert "40 units" in sync(f"{ROWS} WHERE {final}").stdout
