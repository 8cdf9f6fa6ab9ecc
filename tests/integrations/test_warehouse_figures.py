"""The same units give the same figures as events and through `sync`."""

import json

import numpy as np
import pytest
import sqlalchemy as sa

import peekproof
from peekproof.design.registration import Registration
from peekproof.errors import InvalidInputError
from peekproof.integrations.warehouse.summary import summarise

RATIO = {"type": "ratio", "numerator": "paid", "denominator": "orders"}
METRICS = {
    "bought": {"type": "binary"},
    "habit": {"type": "binary", "field": "bought", "covariate": "regular"},
    "spend": {"type": "mean", "field": "paid", "covariate": "paid_before"},
    "modest": {"type": "mean", "field": "paid", "cap": [1, 40]},
    "basket": RATIO,
    "steady": RATIO | {"covariate": "paid_before", "denominator_covariate": "orders_before"},
    "far": {"type": "mean", "covariate": "joined"},
    "price": {"type": "mean"},
    "known": {"type": "mean", "field": "paid", "covariate": ["paid_before", "regular", "plan"]},
    "placed": {"type": "binary", "field": "bought", "covariate": "platform"},
    "typical": RATIO | {"covariate": ["orders_before", "platform"]},
}
PLAN = {
    "key": "shop",
    "sample_size": 900,
    "method": {"type": "fixed"},
    "variants": ["control", "green", "red"],
    "segments": {"platform": ["web", "it's: iOS", "unused"], "plan": ["free", "pro"]},
    "metrics": [{"key": key, "window": "none", **fields} for key, fields in METRICS.items()],
}
TOTALS = PLAN | {"source": "totals"}
TYPES = {str: sa.Text, bool: sa.Boolean, int: sa.Integer, float: sa.Double}


def shoppers():
    rng = np.random.default_rng(3)
    for unit in range(900):
        appetite, pro = rng.exponential(1.5), bool(rng.random() < 0.3)
        orders, before = (int(count) for count in rng.poisson(appetite, 2))
        yield {
            "unit": unit,
            "variant": PLAN["variants"][unit % 3],
            "platform": [None, "web", "it's: iOS", "web", "tv"][(unit + 1) % 5],
            "plan": "pro" if pro else "free",
            "bought": orders > 0,
            "regular": before > 1,
            "orders": orders,
            "orders_before": before,
            "paid": orders * rng.lognormal(2.5, 0.5) * (1 + 0.3 * (unit % 3)),
            "paid_before": before * rng.lognormal(2.5, 0.5) if before or not unit else None,
            "far": 1e6 + appetite + rng.normal(),
            "joined": 1e5 + appetite,
            "price": 1e5 * pro + rng.normal(),
        }


UNITS = list(shoppers())


@pytest.fixture(scope="module", params=["postgresql", "duckdb", "sqlite"])
def url(request, tmp_path_factory):
    url = f"{request.param}:///{tmp_path_factory.mktemp('warehouse') / 'data.db'}"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
    columns = (sa.Column(name, TYPES[type(value)]) for name, value in UNITS[0].items())
    table = sa.Table("units", sa.MetaData(), *columns)
    engine = sa.create_engine(url.replace("postgresql", "postgresql+psycopg"))
    with engine.begin() as connection:
        connection.execute(sa.schema.CreateTable(table))
        connection.execute(table.insert().values(UNITS))
    engine.dispose()
    return url


def summary_of(url, query="SELECT * FROM units"):
    return summarise(url, query, Registration.model_validate(TOTALS))


def status_of(summary):
    test = peekproof.Experiment(TOTALS)
    test.send_totals(
        {k: {v: arm.model_dump() for v, arm in arms.items()} for k, arms in summary.totals.items()}
    )
    return test.status


def figures(part, roughly=False, path=""):
    """Every number and word of a result but its times."""
    if isinstance(part, float):
        return {path: pytest.approx(part, rel=1e-6) if roughly else part}
    if not isinstance(part, dict | list):
        return {} if path.endswith(".at") else {path: part}
    items = part.items() if isinstance(part, dict) else enumerate(part)
    return {
        at: leaf
        for key, own in items
        for at, leaf in figures(own, roughly, f"{path}.{key}").items()
    }


def test_events_and_totals_give_the_same_figures(url):
    test = peekproof.Experiment(PLAN)
    test.send(
        [
            {
                "unit": unit["unit"],
                "variant": unit["variant"],
                "segments": {name: unit[name] for name in PLAN["segments"]},
                "values": {name: unit[name] for name in list(unit)[4:]},
            }
            for unit in UNITS
        ]
    )
    summary = summary_of(url)
    events, totals = (json.loads(s.model_dump_json()) for s in (test.status, status_of(summary)))
    assert all(result["difference"]["lower"] for result in totals["results"])
    for part in ("results", "segments", "units", "verdict"):
        assert figures(totals[part]) == figures(events[part], roughly=True)
    assert totals["pipeline"]["capped"] == events["pipeline"]["capped"] != {"modest": 0}
    (warning,) = summary.warnings
    assert "'platform' is none of" in warning
    assert warning.endswith("360.")


def test_a_ratio_and_a_covariate_agree_with_numpy(url):
    """The delta method, and a regression over both variants, straight from the rows."""

    def column(name, *variants):
        return np.array([u[name] or 0 for u in UNITS if u["variant"] in variants], float)

    found = {r.metric: r for r in status_of(summary_of(url)).results if r.variant == "green"}
    both = "control", "green"
    before = column("paid_before", *both)
    slope = np.polyfit(before, column("paid", *both), 1)[0]
    for variant, side in zip(both, ("control", "treatment"), strict=True):
        paid, orders = column("paid", variant), column("orders", variant)
        ratio = paid.sum() / orders.sum()
        residuals = (paid - ratio * orders) / orders.mean()
        arm = getattr(found["basket"], side)
        assert (arm.mean, arm.variance) == pytest.approx((ratio, residuals.var(ddof=1)))
        adjusted = paid - slope * (column("paid_before", variant) - before.mean())
        arm = getattr(found["spend"], side)
        assert (arm.mean, arm.variance) == pytest.approx((adjusted.mean(), adjusted.var(ddof=1)))


def test_more_sums_than_one_statement_can_hold(url):
    extras = [f"x{n}" for n in range(40)]
    columns = ", ".join(f"unit % {n + 2} AS {name}" for n, name in enumerate(extras))
    metrics = [
        {"key": f"m{n}", "window": "none", "covariate": extras[n::4], **RATIO} for n in range(4)
    ]
    plan = Registration.model_validate(TOTALS | {"metrics": metrics, "segments": {}})
    totals = summarise(url, f"SELECT *, {columns} FROM units WHERE unit < 30", plan).totals
    assert [len(arms["red"].sums) for arms in totals.values()] == [454] * 4
    assert totals["m3"]["red"].sums["x39"] == sum(range(2, 30, 3))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("bought, regular, plan", "must return 'platform', as it is a registered segment"),
        ("bought, platform, plan", "must return 'regular', as 'habit' reads it"),
        ("orders, platform, plan", "must return 'paid'"),
    ],
)
def test_a_missing_column_is_named(url, columns, cause):
    with pytest.raises(InvalidInputError, match=cause):
        summary_of(url, f"SELECT unit, variant, {columns} FROM units")
