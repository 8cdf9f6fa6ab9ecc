"""Runs the examples in docs/integrations.md."""

import json
import re
from pathlib import Path

import duckdb
import psycopg
import pytest

from tests.integrations import Receiver, new_key, register, status, wait_for

PAGE = (Path(__file__).parents[2] / "docs" / "integrations.md").read_text("utf-8")

# Of 2,000 users with closed windows, a tenth buy under control and 3 in 10 under green.
SHOP = """
CREATE TABLE exposures AS
  SELECT n AS user_id, 'pricing' AS experiment,
         CASE n % 2 WHEN 0 THEN 'control' ELSE 'green' END AS variant,
         now() - INTERVAL '1 day' * CASE WHEN n <= 2000 THEN 20 ELSE 2 END AS exposed_at
  FROM generate_series(1, 2100) AS users(n);
CREATE TABLE orders AS
  SELECT user_id, exposed_at + delay AS ordered_at, 12.50 AS total
  FROM exposures, (VALUES (INTERVAL '1 day'), (INTERVAL '2 days'), (INTERVAL '9 days')) AS t(delay)
  WHERE user_id % 20 IN (0, 1, 3, 5);
"""


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def registration(position, key):
    return json.loads(examples("json")[position]) | {"key": key}


def test_the_python_examples(server, key):
    client, path = server.client, f"/v1/experiments/{key}"
    client.post("/v1/experiments", json=registration(0, key)).raise_for_status()
    with Receiver() as receiver:
        webhook = client.post("/v1/webhooks", json={"url": receiver.url}).json()
        names = {"URL": server.url, "KEY": new_key(client, "ingest"), "SECRET": webhook["secret"]}
        names["SDK_KEY"] = new_key(client, "sdk")
        for example in examples("python"):
            exec(example.replace("checkout", key), names)
        assert sum(status(client, path)["units"].values()) == 4
        assert '"revenue":42.5' in client.get(f"{path}/log").text

        arms = {"control": {"n": 500, "mean": 0.1}, "green": {"n": 500, "mean": 0.4}}
        decided = register(client, f"{key}-decided", source="totals")
        client.post(f"{decided}/totals", json={"totals": {"purchase": arms}})
        (message,) = wait_for(
            lambda: [m for m in receiver.received if f"{key}-decided" in str(m.body)]
        )
        client.delete(f"/v1/webhooks/{webhook['id']}")
    assert names["winner_in"](message.body, message.headers) == "green"


@pytest.mark.parametrize("engine", ["postgresql", "duckdb"])
def test_the_sync_example(server, key, engine, request, tmp_path):
    if engine == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
        warehouse = psycopg.connect(url)
    else:
        url, warehouse = f"duckdb:///{tmp_path}/shop.db", duckdb.connect(tmp_path / "shop.db")
    with warehouse:
        warehouse.execute(SHOP)
    server.client.post("/v1/experiments", json=registration(1, key)).raise_for_status()
    query = tmp_path / "pricing.sql"
    query.write_text(examples("sql")[0])

    command = ("sync", key, "--url", url, "--sql", query)
    first = server.run(*command)
    assert first.stdout.startswith("Sent the totals of 2,000 units.\nVerdict: better."), (
        first.stderr
    )
    found = status(server.client, f"/v1/experiments/{key}")
    means = [result[arm]["mean"] for result in found["results"] for arm in ("control", "treatment")]
    assert means == pytest.approx([0.1, 0.3, 2.5, 7.5])
    if engine == "postgresql":
        assert "no look was taken" in server.run(*command).stdout
        assert status(server.client, f"/v1/experiments/{key}") == found
