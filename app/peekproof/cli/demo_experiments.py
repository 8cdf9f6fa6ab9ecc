"""The demo's experiments: their plans, and made-up users whose true behaviour is known."""

from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

EventJson = dict[str, Any]


class Scenario(NamedTuple):
    truth: str
    registration: dict[str, Any]
    events: Callable[[Random], list[EventJson]]
    """One unit's events, without the unit."""
    units_a_day: int | None = None
    """With it time passes, and each event has the `days` from its unit's exposure."""
    ships: bool = False
    """Whether a winner is rolled out. The others are left for the dashboard's buttons."""


def _rate(key: str, **fields: Any) -> dict[str, Any]:
    return {"key": key, "type": "binary", "window": "none", **fields}


def _checkout(random: Random) -> list[EventJson]:
    treated, platform = random.random() < 0.5, random.choice(["desktop", "mobile"])
    bought = random.random() < 0.1 * (1.16 if treated else 1)
    values = {
        "purchase": bought,
        "revenue": round(bought * random.lognormvariate(3.6, 0.5), 2),
        "load_ms": round(random.lognormvariate(6, 0.3)),
    }
    variant = "one-page" if treated else "control"
    return [{"variant": variant, "values": values, "segments": {"platform": platform}}]


def _no_effect(
    treatment: str, metric: str, rate: float, share: float = 0.5
) -> Callable[[Random], list[EventJson]]:
    def events(random: Random) -> list[EventJson]:
        variant = treatment if random.random() < share else "control"
        return [{"variant": variant, "values": {metric: random.random() < rate}}]

    return events


def _shoppers(treatment: str, lift: float) -> Callable[[Random], list[EventJson]]:
    def events(random: Random) -> list[EventJson]:
        treated = random.random() < 0.5
        exposure = {"variant": treatment if treated else "control", "days": 0}
        # Most who buy within the week do so on their first day.
        purchase = {"values": {"purchase": 1}, "days": 7 * random.random() ** 5}
        buys = random.random() < 0.1 * (1 + lift * treated)
        return [exposure, purchase] if buys else [exposure]

    return events


_WEEKLY = _rate("purchase", window="P7D", baseline=0.1, mde={"relative": 0.15})


def _models(random: Random) -> list[EventJson]:
    # Both models mostly fail on the same hard items, which is what pairing exploits.
    difficulty = random.gauss(0, 1)
    return [
        {"variant": model, "values": {"correct": difficulty + random.gauss(0, 0.4) < skill}}
        for model, skill in (("model-v1", 1.0), ("model-v2", 1.14))
    ]


SCENARIOS = [
    Scenario(
        "a true lift of 16%",
        {
            "key": "one-page-checkout",
            "hypothesis": "Checking out on one page raises purchases, without slowing the site.",
            "variants": ["control", "one-page"],
            "segments": {"platform": ["desktop", "mobile"]},
            "metrics": [
                _rate("purchase", baseline=0.1, mde={"relative": 0.1}),
                {
                    "key": "load_ms",
                    "type": "mean",
                    "window": "none",
                    "role": "guardrail",
                    "direction": "decrease",
                    "baseline": 420,
                    "sd": 130,
                    "margin": {"relative": 0.03},
                },
                {"key": "revenue", "type": "mean", "window": "none"},
            ],
        },
        _checkout,
    ),
    Scenario(
        "no effect",
        {
            "key": "bigger-banner",
            "hypothesis": "A bigger banner brings at least 8% more sign-ups.",
            "variants": ["control", "big-banner"],
            "metrics": [_rate("sign_up", baseline=0.2, mde={"relative": 0.08})],
        },
        _no_effect("big-banner", "sign_up", 0.2),
    ),
    Scenario(
        "identical variants",
        {
            "key": "a-a-test",
            "hypothesis": "Both variants are the same page, so any winner would be a false one.",
            "variants": ["control", "twin"],
            "sample_size": 20_000,
            "metrics": [_rate("click")],
        },
        _no_effect("twin", "click", 0.3),
    ),
    Scenario(
        "a 50/50 plan, split 54/46",
        {
            "key": "broken-redirect",
            "hypothesis": "The new landing page brings more trials. Its redirect loses visitors.",
            "variants": ["control", "new-page"],
            "sample_size": 30_000,
            "metrics": [_rate("trial")],
        },
        _no_effect("new-page", "trial", 0.12, share=0.46),
    ),
    Scenario(
        "3 points more accurate",
        {
            "key": "model-upgrade",
            "hypothesis": "The new model answers more of the same questions correctly.",
            "variants": ["model-v1", "model-v2"],
            "design": "paired",
            "metrics": [_rate("correct", baseline=0.82, correlation=0.6, mde={"absolute": 0.02})],
        },
        _models,
    ),
    Scenario(
        "a lift of 20% in a week",
        {
            "key": "free-shipping",
            "hypothesis": "Free shipping brings more purchases within a week of the first visit.",
            "variants": ["control", "free"],
            "metrics": [_WEEKLY],
        },
        _shoppers("free", 0.2),
        units_a_day=1200,
        ships=True,
    ),
    Scenario(
        "nobody can pay",
        {
            "key": "new-payment-form",
            "hypothesis": "A shorter payment form brings more purchases. Its button is dead.",
            "variants": ["control", "short-form"],
            "metrics": [_WEEKLY],
        },
        _shoppers("short-form", -1),
        units_a_day=1200,
    ),
]
