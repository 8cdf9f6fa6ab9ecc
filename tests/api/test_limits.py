"""Bodies past the limits are refused by a server that has no memory to spare for them."""

import gzip
import json
import resource
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from peekproof.api.bodies import MAX_BODY, MIB
from tests.live import CRASH, PURCHASE, REVENUE, Live, counts, plan

HEADROOM = 400 * MIB
SIZED = PURCHASE | {"baseline": 0.1}


@pytest.fixture(scope="module")
def capped(server):
    if not hasattr(resource, "prlimit"):
        pytest.skip("Only Linux can cap a running process's memory")
    pid = server.process.pid
    used = int(Path(f"/proc/{pid}/statm").read_text().split()[5]) * resource.getpagesize()
    before = resource.prlimit(pid, resource.RLIMIT_DATA)
    resource.prlimit(pid, resource.RLIMIT_DATA, (used + HEADROOM, before[1]))
    yield Live(server.client, REVENUE)
    resource.prlimit(pid, resource.RLIMIT_DATA, before)


def filled(item):
    return b"[" + b",".join([item] * (MAX_BODY // (len(item) + 1) - 1)) + b"]"


def bomb():
    """A gigabyte of spaces whose last member states a small size."""
    return gzip.compress(b" " * 16 * MIB) * 64 + gzip.compress(b" ")


BODIES = {
    "oversized": (lambda: b" " * (MAX_BODY + 1), 413),
    "gzip bomb": (bomb, 413),
    "truncated gzip": (lambda: gzip.compress(b"[]")[:-9] + bytes(4), 422),
    "empty gzip members": (lambda: gzip.compress(b"") * 1_500_000, 413),
    "gzip padding": (lambda: gzip.compress(b"{") + bytes(MIB - 99), 422),
    "endless gzip name": (lambda: b"\x1f\x8b\x08\x08" + b"n" * (MIB - 9), 422),
    "many fields": (lambda: b"{%b}" % b",".join(b'"%d":1' % n for n in range(2_100_000)), 413),
    "many scalars": (lambda: b'{"batch": [%b1]}' % (b"1," * 11_000_000), 413),
    "open quotes": (lambda: b'["' + b'\\"' * 200_000, 422),
    "deflate": (lambda: zlib.compress(b"[]"), 422),
    "deep lists": (lambda: b"[" * 9000 + b"]" * 9000, 422),
    "deep objects": (lambda: b'{"values":' * 9000 + b"1" + b"}" * 9000, 422),
    "many deep objects": (lambda: filled(b'{"":' * 150 + b"1" + b"}" * 150), 413),
    "many empty lists": (lambda: filled(b"[]"), 413),
    "long number": (lambda: b'{"unit": %s}' % (b"9" * 900_000), 422),
}


@pytest.mark.parametrize("kind", BODIES)
def test_a_hostile_body_is_refused_on_every_kind_of_route(capped, kind):
    make, status = BODIES[kind]
    body = make()
    for path in (f"{capped.path}/events", "/v1/events", "/v1/experiments", "/v1/comparisons"):
        response = capped.api.post(path, content=body, headers={"Content-Type": "application/json"})
        assert response.status_code == status, (path, response.text)
        assert len(response.content) < 20_000
    flag = f"/ofrep/v1/evaluate/flags/{capped.key}"
    for path in (f"{capped.path}/assignments", f"{capped.path}/totals", "/v1/batch", flag):
        response = capped.api.post(path, content=body)
        assert response.status_code in (400, 413, 422) or response.json()["rejected"], path


def test_a_body_with_no_stated_length_is_cut_off_at_the_limit(capped):
    chunks = (b" " * MIB for _ in range(MAX_BODY // MIB + 1))
    assert capped.api.post(f"{capped.path}/events", content=chunks).status_code == 413


def test_the_promised_request_size_is_taken(capped):
    events = [
        {"unit": f"{unit:0250}", "id": "x" * 250, "variant": ("control", "green")[unit % 2]}
        | {"values": {"revenue": unit}}
        for unit in range(56_000)
    ]
    assert len(body := json.dumps(events)) > 32_000_000
    assert counts(capped.send(body)) == {"accepted": 56_000}


def test_a_flood_of_faults_gets_a_short_reply(capped):
    receipt = capped.send([{"unit": 1, "variant": "x" * 200}] * 20_000, 422)
    assert (receipt["rejected"], len(receipt["errors"])) == (20_000, 100)
    response = capped.api.post("/v1/experiments", json={f"field{n}": 1 for n in range(19_000)})
    assert len(response.json()["errors"]) == 100


ABSURD = {
    "sample": plan(sample_size=10**30),
    "effect": plan(SIZED | {"mde": {"absolute": 1e-40}}, sample_size=None),
    "spread": plan(REVENUE | {"sd": 1e50, "mde": {"absolute": 1e-50}}, sample_size=None),
    "margin": plan(
        SIZED | {"mde": {"relative": 0.1}},
        CRASH | {"baseline": 0.1, "margin": {"absolute": 1e-30}},
        sample_size=None,
    ),
    "looks": plan(method={"type": "group_sequential", "looks": 10**9}),
    "alpha": plan(alpha=1e-300),
    "variants": plan(variants=[f"v{n}" for n in range(10_000)]),
    "comparisons": plan(
        *(PURCHASE | {"key": f"m{n}"} for n in range(50)),
        segments={f"s{n}": [f"l{level}" for level in range(50)] for n in range(10)},
    ),
}


@pytest.mark.parametrize("kind", ABSURD)
@pytest.mark.parametrize("path", ["/v1/experiments", "/v1/plans"])
def test_an_absurd_plan_is_refused(capped, path, kind):
    response = capped.api.post(path, json=ABSURD[kind])
    assert response.status_code == 422, response.text
    assert capped.status["state"] == "running"


def scores(each):
    old, new = b"0,1," * (each // 2), b"1,1," * (each // 2)
    head = b'{"design": "paired", "control": "old", "scores": '
    return head + b'{"old": [%b], "new": [%b]}}' % (old[:-1], new[:-1])


def test_the_most_scores_are_served_and_more_are_refused(capped):
    served = capped.api.post("/v1/comparisons", content=scores(5_000_000))
    assert served.json()["difference"]["estimate"] == 0.5
    assert capped.api.post("/v1/comparisons", content=scores(8_000_000)).status_code == 413


def test_dear_comparisons_fit_in_memory_though_they_come_together(capped):
    def ranked(entries, rows):
        random = np.random.default_rng(0)
        given = {f"m{n}": random.integers(100_000, size=rows).tolist() for n in range(entries)}
        body = {"design": "paired", "control": "m0", "rows": "datasets", "scores": given}
        return capped.api.post("/v1/comparisons", json=body, timeout=300).status_code

    with ThreadPoolExecutor() as pool:
        statuses = pool.map(ranked, (10, 3, 3, 3), (44_000, *[666_000] * 3))
        assert list(statuses) == [200] * 4


def test_a_segment_batch_of_scalars_is_refused(capped):
    for items in (150_000, 4_000_000):
        body = b'{"batch": [%b1]}' % (b"1," * items)
        assert capped.api.post("/v1/batch", content=body).status_code == 413


@pytest.mark.parametrize("path", ["/sign-in", "/v1/batch"])
@pytest.mark.parametrize(("declared", "sent"), [(MIB, 0), (MIB, MIB - 1), (16_000, 0)])
def test_stalled_callers_with_no_key_hold_up_nobody_with_one(server, path, declared, sent):
    live = Live(server.client)
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {declared}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(64):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            stalled.sendall(head.encode() + b" " * sent)
        assert live.post("/assignments", {"unit": "u"})["reason"] == "enrolled"
        if not sent:
            assert server.client.post("/sign-in", data={"key": "wrong"}).status_code == 401


def test_gzip_files_may_be_joined_and_padded(capped):
    lines = (b'{"unit": "joined-%d", "variant": "green"}\n' % n for n in range(2000))
    body = b"".join(gzip.compress(line) + bytes(3) for line in lines)
    assert counts(capped.send(body)) == {"accepted": 2000}


@pytest.mark.parametrize(("entries", "status"), [(3, 200), (50, 413)])
def test_exact_tests_of_huge_counts_are_bounded(capped, entries, status):
    given = {f"m{n}": {"successes": 500_000_000 + n, "n": 10**9} for n in range(entries)}
    body = {"design": "independent", "control": "m0", "counts": given, "test": "permutation"}
    assert capped.api.post("/v1/comparisons", json=body).status_code == status


def test_a_reply_with_no_body_is_sent_and_its_connection_serves_on(server):
    for _ in range(2):
        assert server.client.head("/v1/nothing", timeout=10).status_code == 404


@pytest.mark.parametrize("start", [b"GET /", b"GET / HTTP/1.1\r\nCookie: "])
def test_an_address_or_a_header_with_no_end_is_refused(server, start):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(start.ljust(2**16 + 1, b"a"))
        assert connection.recv(1000).endswith(b"64 KiB at most.")
    for _ in range(3):
        assert server.client.get("/healthz", headers={"Cookie": "a" * 30_000}).is_success
