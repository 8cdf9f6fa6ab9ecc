import gzip
import random
from itertools import count

import httpx
import pytest
from typer.testing import CliRunner

import peekproof
from peekproof.cli import import_
from peekproof.cli.main import cli
from peekproof.design import older

THROUGH = "2026-03-20T00:00:00Z"


@pytest.fixture
def shop(request, server, key, tmp_path, monkeypatch):
    """Forty users who each pay 12,5 twice at once, with no order ids."""
    monkeypatch.setattr(import_, "_BATCH", 10)
    metrics = [{"key": "revenue", "type": "mean", "window": "P1D"}]
    plan = {"key": key, "sample_size": 1000, "variants": ["a", "b"], "metrics": metrics}
    plan["min_duration"] = getattr(request, "param", "auto")
    server.client.post("/v1/experiments", json=plan).raise_for_status()
    rows = [f"0{n};13.03.2026 10:{n:02};{'ab'[n % 2]};" for n in range(40)]
    rows += [f"0{n};13.03.2026 12:{n:02};;12,5" for n in range(40)] * 2
    random.Random(1).shuffle(rows)
    path = tmp_path / "shop.csv.gz"
    path.write_bytes(gzip.compress("\r\n".join(["User;Time;Variant;Revenue", *rows]).encode()))
    return path


@pytest.fixture
def run(server, key):
    def run(path, *options):
        arguments = ["import", key, str(path), "--unit", "user", *options]
        return CliRunner().invoke(cli, arguments, env=server.env)

    return run


def figures(server, key):
    result = server.client.get(f"/v1/experiments/{key}/status").json()["results"][0]
    return [(result[arm]["n"], result[arm]["mean"]) for arm in ("control", "treatment")]


def after_fifth_post(monkeypatch, mishap):
    """The service takes the fifth batch, but its reply never arrives."""
    request, posts = httpx.Client.request, count(1)

    def faulty(client, method, *arguments, **options):
        response = request(client, method, *arguments, **options)
        return mishap() if method == "POST" and next(posts) == 5 else response

    monkeypatch.setattr(httpx.Client, "request", faulty)


def test_the_command_and_the_route_take_a_file_alike(server, key, shop, run):
    output = run(shop).output
    assert "120 events: 120 accepted, 0 duplicates" in output
    assert "Units with a window still open: 40" in output
    assert "Health (warn) predates_registration" in output
    url = f"/v1/experiments/{key}/events?unit=user"
    assert server.client.post(url, content=shop.read_bytes()).json()["duplicates"] == 120


@pytest.mark.parametrize(
    ("shop", "by_unit"), [("auto", False), ("PT1M", False), ("PT1M", True)], indirect=["shop"]
)
def test_an_interrupted_import_is_finished_by_running_it_again(
    server, key, shop, by_unit, run, monkeypatch
):
    """An earlier release's plan is sent by unit: four whole units of three events to a batch."""
    batch = 12 if by_unit else 10
    if by_unit:
        monkeypatch.setattr(older, "is_older", lambda _: True)

    def interrupt():
        raise KeyboardInterrupt

    after_fifth_post(monkeypatch, interrupt)
    stopped = run(shop, "--through", THROUGH)
    assert stopped.exit_code != 0
    assert f"Stopped after {4 * batch} of 120 events" in stopped.output
    # The grace runs out before anyone notices.
    server.client.post(f"/v1/experiments/{key}/settle", json={"through": THROUGH})
    assert (
        f"{120 - 5 * batch} accepted, {5 * batch} duplicates"
        in run(shop, "--through", THROUGH).output
    )
    assert figures(server, key) == [(20, 25), (20, 25)]


def test_a_busy_service_is_tried_again(server, key, shop, run, monkeypatch):
    after_fifth_post(monkeypatch, lambda: httpx.Response(503))
    assert "110 accepted, 10 duplicates" in run(shop, "--through", THROUGH).output
    assert figures(server, key) == [(20, 25), (20, 25)]


def test_wide_batches_are_split(server, key, shop, run, monkeypatch):
    monkeypatch.setattr(import_, "_BATCH_BYTES", 300)
    assert "120 accepted" in run(shop, "--through", THROUGH).output
    assert figures(server, key) == [(20, 25), (20, 25)]


def test_a_fault_in_the_last_row_sends_nothing(server, key, shop):
    shop.write_bytes(gzip.decompress(shop.read_bytes()) + b"\r\n7;14.03.2026;c;")
    failed = server.run("import", key, shop, "--unit", "user")
    assert failed.returncode == 1
    assert "line 122: Unknown variant 'c'" in failed.stderr
    assert server.client.get(f"/v1/experiments/{key}/status").json()["units"] == {"a": 0, "b": 0}


@pytest.mark.parametrize("window", ["none", "P1D"])
def test_health_names_a_column_that_is_nearly_a_value(server, key, run, tmp_path, window):
    metrics = [{"key": name, "type": "binary", "window": window} for name in ("paid", "crashd")]
    plan = {"key": key, "sample_size": 1000, "variants": ["a", "b"], "metrics": metrics}
    server.client.post("/v1/experiments", json=plan).raise_for_status()
    rows = [f"{n},2026-03-13T10:{n:02}:00Z,{'ab'[n % 2]},{n % 3 == 0},1" for n in range(8)]
    (path := tmp_path / "events.csv").write_text(
        "\n".join(["user,time,variant,paid,crashed", *rows])
    )
    assert "8 events: 8 accepted" in run(path).output
    served = server.client.get(f"/v1/experiments/{key}/status").json()["health"]
    replayed = peekproof.analyze(plan, path, unit="user").health
    assert "Events carry 'crashed'" in str(served)
    assert "Events carry 'crashed'" in str(replayed)
