"""How events travel never changes a result, and the figures are those of a plain recount."""

from random import Random
from statistics import mean

import pytest

from peekproof.units import commands
from tests.live import BASKET, CRASH, PURCHASE, REVENUE, at

WINDOWED = (
    PURCHASE | {"window": "PT10H", "field": "revenue"},
    REVENUE | {"window": "PT30H", "cap": [-5, 60]},
    BASKET | {"window": "PT30H", "numerator": "revenue"},
)
DESIGNS = {
    "anytime": (
        (PURCHASE, CRASH, REVENUE | {"covariate": "before"}),
        {"segments": {"os": ["ios"]}},
    ),
    "scheduled": ((REVENUE, BASKET), {"method": {"type": "group_sequential", "looks": 4}}),
    "fixed": ((PURCHASE, REVENUE), {"method": {"type": "fixed"}}),
    "paired": ((PURCHASE, REVENUE), {"design": "paired", "method": {"type": "mixture"}}),
}


def final_values(random, paired):
    """Whole units, values ahead of or behind their exposure, and a few contradictions."""
    placed = []
    for unit in range(700):
        for variant in ["control", "green"] if paired else [random.choice(["control", "green"])]:
            gain, before = 0.15 * (variant == "green"), random.random()
            values = {
                "purchase": int(random.random() < 0.2 + gain),
                "crash": int(random.random() < 0.05),
                "revenue": before + gain + random.random(),
                "paid": random.expovariate(1),
                "orders": random.randint(1, 3),
            }
            exposure = {"unit": unit, "variant": variant, "segments": {"os": "ios"}}
            exposure["values"] = {"before": before}
            outcome = {"unit": unit, "values": values} | ({"variant": variant} if paired else {})
            placed += [(unit + random.random() * 5, event) for event in (exposure, outcome)]
            if unit % 150 == 0:
                placed.append((unit + 9, outcome | {"values": {"revenue": 99}}))
    return [event for _, event in sorted(placed, key=lambda pair: pair[0])]


def deliver(rig, events, random):
    """Sends the events in order, in every way in which a real deployment might."""
    replicas, sent = [rig.replica(), rig.replica()], 0
    while sent < len(events):
        which = random.randrange(2)
        replica, jobs = replicas[which], []
        for _ in range(random.randint(1, 3)):
            repeated, size = random.choice([0, 0, 1, 20]), random.choice([1, 1, 7, 60, 200])
            jobs.append(replica.job(events[max(sent - repeated, 0) : sent + size]))
            sent += size
        replica.recorder.record(jobs)
        match random.randrange(6):
            case 0:
                replicas[which] = rig.replica()
            case 1:
                replica.recorder.analyse(replica.experiment)
            case 2:
                assert replicas[0].status == replicas[1].status


def outcome(rig):
    status = rig.status
    del status["key"], status["fingerprint"]
    return status, rig.history[1:]


@pytest.mark.parametrize("design", DESIGNS)
def test_batching_polling_retries_restarts_and_replicas_change_nothing(register, design):
    (metrics, fields), random = DESIGNS[design], Random(design)
    events = final_values(random, design == "paired")
    whole = register(*metrics, sample_size=600, **fields)
    whole.send(events)
    assert whole.status["verdict"] == "better"
    for _ in range(2):
        rig = register(*metrics, sample_size=600, **fields)
        deliver(rig, events, random)
        assert outcome(rig) == outcome(whole)


def test_closing_windows_in_any_instalments_changes_nothing(register):
    events, outcomes = windowed_stream(Random(0), 300)[0], []
    for limit in (5000, 37):
        rig = register(*WINDOWED, sample_size=200, version=2)
        rig.clock.set(days=3)
        rig.send(events)
        rig.clock.set(days=9)
        while rig.apply(commands.Tick(limit)):
            pass
        outcomes.append((rig.status["results"], rig.status["pipeline"]))
    assert outcomes[0] == outcomes[1]


def windowed_stream(random, size):
    """Shuffled events with repeats, and each unit's variant, exposure hours and orders."""
    events, truth = [], []
    for unit in range(size):
        variant = random.choice(["control", "green"])
        exposures = [random.randrange(40) for _ in range(random.choice([0, 1, 1, 1, 2, 3]))]
        orders = [
            (random.randrange(72), random.choice([0, -9.99, 0.1, 19.99, 45]))
            for _ in range(random.choice([0, 0, 1, 2, 5]))
        ]
        events += [{"unit": unit, "variant": variant, "time": at(hours=h)} for h in exposures]
        events += [
            {
                "unit": str(unit),
                "id": id,
                "values": {"revenue": x, "orders": 1},
                "time": at(hours=h),
            }
            for id, (h, x) in enumerate(orders)
        ]
        truth.append((variant, exposures, orders))
    events += random.choices(events, k=len(events) // 3)
    random.shuffle(events)
    return events, truth


def recount(truth, variant, hours):
    """The amounts in the window of each exposed unit."""
    return [
        [amount for hour, amount in orders if 0 <= hour - min(exposures) < hours]
        for own, exposures, orders in truth
        if own == variant and exposures
    ]


@pytest.mark.parametrize("seed", range(4))
def test_a_shuffled_duplicated_stream_gives_the_figures_of_a_recount(register, seed):
    random = Random(seed)
    events, truth = windowed_stream(random, 200)
    rig = register(*WINDOWED)
    rig.clock.set(days=3)
    deliver(rig, events, random)
    rig.advance(days=6)
    status, capped, inside = rig.status, 0, 0
    for arm, variant in (("control", "control"), ("treatment", "green")):
        bought = [max(amounts, default=0) > 0 for amounts in recount(truth, variant, 10)]
        orders = recount(truth, variant, 30)
        totals = [sum(amounts) for amounts in orders]
        clipped = [min(max(total, -5), 60) for total in totals]
        capped += sum(not -5 <= total <= 60 for total in totals)
        inside += sum(map(len, orders))
        rates, revenue, basket = (result[arm]["observed"] for result in status["results"])
        assert status["units"][variant] == rates["n"] == revenue["n"] == basket["n"] == len(totals)
        assert rates["mean"] == pytest.approx(mean(bought))
        assert revenue["mean"] == pytest.approx(mean(clipped))
        assert basket["mean"] == pytest.approx(sum(totals) / sum(map(len, orders)))
    since = sum(hour >= min(seen) for _, seen, orders in truth if seen for hour, _ in orders)
    assert status["pipeline"] == {
        "open_units": 0,
        "waiting_units": sum(bool(orders and not exposures) for _, exposures, orders in truth),
        "late_values": 0,
        "outside_values": 2 * (since - inside),
        "late_covariates": 0,
        "late_history": 0,
        "rejected_events": 0,
        "capped": {"revenue": capped},
    }
