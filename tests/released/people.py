"""An experiment with all that only 0.3.0 and later store: every metric type, a delay, a cap by
quantile, a history, links and shared outcomes."""

from hashlib import sha256

from peekproof.service import linking
from peekproof.service.recorder import events_job
from peekproof.service.sharing import Sent, Shares
from peekproof.service.subscriptions import Subscriptions
from peekproof.timing import DAY, HOUR, SECOND, from_micros
from peekproof.units.event import Event
from peekproof.units.intake import event_id, unit_key
from peekproof.units.links import Alias
from peekproof.units.shared import SharedOutcome

_PAID = {"field": "paid", "window": "PT12H"}
PLAN = {
    "segments": {"platform": ["ios", "web"]},
    "metrics": [
        {"key": "checkout", "type": "funnel", "steps": ["cart", "paid"], "window": "PT12H"},
        _PAID | {"key": "returned", "type": "binary", "delay": "PT2H"},
        _PAID | {"key": "median", "type": "quantile", "quantile": 0.5},
        _PAID | {"key": "capped", "type": "mean", "cap": {"quantile": 0.9}},
        _PAID | {"key": "adjusted", "type": "mean", "covariate": ["history", "platform"]},
    ],
}


def feed(recorder, experiment, units, start):
    """Every fourth visitor signs in, is exposed again, and pays under the new id."""
    events, links, orders = [], [], []
    for unit in units:
        draws = sha256(f"person {unit}".encode()).digest()
        # The first units' windows have ended by `start`, so that a look is stored too.
        time = start + 30 * unit * SECOND - DAY * (unit < 60)
        visitor = user = f"visitor {unit}"
        variant, segments = experiment.registration.variants[unit % 2], {"platform": "ios"}
        events += [
            Event(visitor, None, {"paid": draws[0] // 8}, from_micros(time - DAY), id="before"),
            Event(
                visitor, variant, None, from_micros(time), segments=segments if unit % 3 else None
            ),
            Event(visitor, None, {"cart": draws[1] < 200}, from_micros(time + HOUR)),
        ]
        if draws[2] < 64:
            links.append(Alias(user := f"user {unit}", visitor).link)
            events.append(Event(user, variant, None, from_micros(time + HOUR)))
        if draws[3] < (110, 170)[unit % 2]:
            paid, key = {"paid": 1 + draws[0] / 8 + draws[4] / 32}, unit_key(user)
            at = from_micros(time + draws[5] * HOUR // 32)
            orders.append((key, SharedOutcome(paid, at, event_id(key, "order"))))
    readers = Subscriptions({experiment: "running"}).subscribers((None, "paid"))
    sent = [
        Sent(key, order, readers, readers.identity(order, valid_for_all=True), wanted=True)
        for key, order in orders
    ]
    job = events_job(experiment, experiment.intake.read(events, start))
    fates, report = recorder.record([job, Shares(sent, start)])
    return [*fates, *report.fates, *linking.record(recorder, links, {experiment.id: experiment})]
