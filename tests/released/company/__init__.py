"""A service with what spans experiments: a catalogue, shared outcomes, aliases, keys, serving."""

from contextlib import contextmanager
from hashlib import sha256
from types import SimpleNamespace
from unittest.mock import patch

from peekproof import timing
from peekproof.timing import DAY, HOUR, from_micros
from tests.live import serving

START = 1_790_000_000_000_000
STORED_DAY, LAST_DAY = 9, 18
PEOPLE_A_DAY = 40
VARIANTS = ["control", "green"]

_SECONDARY = {"role": "secondary", "window": "P1D"}
_METRICS = [
    {"use": "purchase", "mde": {"absolute": 0.2}},
    {"key": "checkout", "type": "funnel", "steps": ["cart", "purchase"]} | _SECONDARY,
    {"key": "retained", "type": "binary", "field": "cart", "delay": "P1D"} | _SECONDARY,
    {"key": "load", "type": "quantile", "quantile": 0.75} | _SECONDARY,
    {"key": "spend", "type": "mean", "cap": {"quantile": 0.9}, "covariate": ["history", "platform"]}
    | _SECONDARY,
]
BODIES = {
    "shop": {
        "metrics": _METRICS,
        "segments": {"platform": ["ios", "web"]},
        "audience": {"country": ["DE"]},
        "layer": {"key": "checkout", "range": [0, 0.5]},
        "on_alarm": "withdraw",
        "tags": ["money"],
    },
    "pricing": {"source": "totals", "metrics": [{"use": "purchase", "covariate": "none"}]},
}
# With so long a grace only `settle` takes looks, so the clock's thread decides nothing.
_COMMON = {"variants": VARIANTS, "sample_size": 600, "grace": "P30D"}
BODIES = {key: {"key": key} | _COMMON | body for key, body in BODIES.items()}


@contextmanager
def service_on(day, database_url):
    """An admin's client of a service whose clock stands at that day."""
    clock = SimpleNamespace(time_ns=lambda: 1000 * (START + day * DAY))
    with patch.object(timing, "time", clock), serving(database_url) as api:
        api.event_hooks["response"] = [lambda response: response.raise_for_status()]
        yield api


def set_up(api):
    """Returns an editor's key."""
    api.put("/v1/metrics/purchase", json={"type": "binary", "window": "P2D"})
    for body in BODIES.values():
        api.post("/v1/experiments", json=body)
    api.put("/v1/experiments/shop/serving", json={"overrides": {"tester": "green"}})
    return api.post("/v1/keys", json={"name": "editor", "role": "editor"}).json()["secret"]


def live(api, first_day, last_day):
    """Sends what happened on those days, to people exposed before, during or after them."""
    start, end = START + first_day * DAY, START + last_day * DAY
    sent = {"/v1/aliases": [], "/v1/events": [], "/v1/experiments/shop/events": []}
    for person in range(LAST_DAY * PEOPLE_A_DAY):
        for route, time, body in _doings(person):
            if start <= time < end:
                timed = {} if route == "/v1/aliases" else {"time": from_micros(time).isoformat()}
                sent[route].append(body | timed)
    for route, bodies in sent.items():
        api.post(route, json=bodies)
    api.delete(f"/v1/units/user-{first_day}")
    api.post("/v1/experiments/shop/settle", json={"through": from_micros(end).isoformat()})
    n = 40 * last_day
    arms = {"control": {"n": n, "mean": 0.25}, "green": {"n": n, "mean": 0.5}}
    api.post("/v1/experiments/pricing/totals", json={"totals": {"purchase": arms}})


def shown(api):
    paths = [f"/v1/experiments/{key}{part}" for key in BODIES for part in ("", "/status")]
    replies = {path: api.get(path).json() for path in (*paths, "/v1/experiments/shop/serving")}
    return replies | {"catalogue": api.get("/v1/metrics/purchase").json()["definition"]}


def exports(api):
    return {key: api.get(f"/v1/experiments/{key}/log").text for key in BODIES}


def _doings(person):
    """Every third person is exposed as a visitor, and signs in an hour later."""
    # A hash, because no library promises the same random numbers for ever.
    draws, arm = sha256(str(person).encode()).digest(), person % 2
    user, time = f"user-{person}", START + person * DAY // PEOPLE_A_DAY
    exposed = user if person % 3 else f"visitor-{person}"
    segments = {"platform": ("ios", "web")[draws[0] % 2]}
    exposure = {"unit": exposed, "variant": VARIANTS[arm], "segments": segments}
    yield "/v1/experiments/shop/events", time, exposure
    if exposed != user:
        yield "/v1/aliases", time + HOUR, {"unit": user, "was": exposed}
    keen = draws[1] < 100
    order = {"purchase": 1, "spend": draws[2] / 4}
    for hours, values, happens in (
        (-100, order, keen),
        (2, {"load": 200 + draws[3]}, True),
        (3, {"cart": 1, "load": 200 + draws[4]}, draws[5] < 200),
        (4, order, draws[6] < 30 + 60 * arm + 110 * keen),
        (30, {"cart": 1}, draws[7] < 100),
    ):
        if happens:
            yield "/v1/events", time + hours * HOUR, {"unit": user, "id": hours, "values": values}
