"""The winner rule, and the summary that tells it."""

from types import SimpleNamespace

import pytest

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.verdicts.summary import format_change
from peekproof.verdicts.verdict import decide
from tests.live import CRASH, PURCHASE, REVENUE, around, at, plan, rate, units, with_values

GAIN = {"control": rate(0.1, 300), "green": rate(0.4, 300)}


@pytest.mark.parametrize(
    ("green", "blue", "over", "expected"),
    [
        ("better continue safe worse", "continue continue safe better", False, ("better", "green")),
        ("futile better safe worse", "worse worse worse worse", False, ("better", "green")),
        ("better futile safe worse", "better futile safe worse", True, ("better", "blue")),
        ("better worse safe better", "better better worse better", False, ("worse", None)),
        ("better better continue better", "worse worse safe better", False, ("continue", None)),
        (
            "better better inconclusive better",
            "worse worse safe better",
            True,
            ("inconclusive", None),
        ),
        ("futile futile safe better", "continue continue worse better", True, ("futile", None)),
        ("futile continue safe better", "futile futile safe better", False, ("continue", None)),
    ],
)
def test_the_first_verdict_that_applies(green, blue, over, expected):
    """Each treatment's verdicts on two primaries, a guardrail and a secondary metric."""
    metrics = (PURCHASE, REVENUE | {"role": "primary"}, CRASH, REVENUE | {"key": "other"})
    registration = Registration.model_validate(plan(*metrics, variants=["a", "green", "blue"]))
    results = [
        SimpleNamespace(
            variant=variant,
            role=metric.role,
            verdict=verdict,
            holds_back_win=False,
            difference=SimpleNamespace(estimate=estimate),
        )
        for variant, verdicts, estimate in (("green", green, 1), ("blue", blue, 2))
        for metric, verdict in zip(registration.metrics, verdicts.split(), strict=True)
    ]
    assert decide(registration, results, over=over) == expected


def told(rig, events=()):
    rig.send(list(events))
    return rig.status["verdict"], rig.status["summary"]


def test_a_running_experiment_gives_its_range_and_progress(register):
    rig = register()
    verdict, summary = told(rig, units(control=rate(0.2, 145), green=rate(0.2, 145)))
    bound = rig.status["results"][0]["difference"]["upper"] * 100
    assert (verdict, summary) == (
        "continue",
        f"No decision yet: green changes purchase by between -{bound:.1f} and +{bound:.1f} points, "
        "at 29% of the planned sample.",
    )


def test_the_winner_has_the_best_estimate_and_no_rival_that_it_plainly_beats(register):
    rig = register(REVENUE | {"key": "ms", "direction": "decrease"}, variants=["a", "b", "c", "d"])
    means = {"a": 200, "b": 190, "c": 180, "d": 220}
    _, summary = told(rig, units("ms", **{name: around(m, 50) for name, m in means.items()}))
    assert rig.status["winner"] == "c"
    assert "c is better than a: it changes ms by between -2" in summary
    assert "-10.0%" in summary
    assert rig.status["rivals"] == []


def test_a_win_too_small_to_matter_says_so(register):
    rig = register(REVENUE | {"mde": {"absolute": 5}})
    verdict, summary = told(rig, units("revenue", control=around(9, 300), green=around(10, 300)))
    assert verdict == "better"
    assert "smaller than the least that you said matters" in summary


def test_a_loss_says_to_keep_the_control(register):
    verdict, summary = told(register(), units(control=GAIN["green"], green=GAIN["control"]))
    assert verdict == "worse"
    assert summary.startswith("Keep control: green is worse, as it changes purchase by between -")


@pytest.mark.parametrize(
    ("crashes", "verdict", "words"),
    [
        (0.05, "better", "Every guardrail is safe."),
        (0.15, "continue", "green is better on purchase but not shown to be safe"),
        (0.5, "worse", "but breaks a guardrail, as it changes crash by between +"),
    ],
)
def test_a_gain_wins_only_when_its_guardrail_is_safe(register, crashes, verdict, words):
    events = with_values(units(**GAIN), "crash", control=rate(0.05, 300), green=rate(crashes, 300))
    found, summary = told(register(PURCHASE, CRASH), events)
    assert found == verdict
    assert words in summary


def test_a_guardrail_left_unproven_at_the_final_look_is_inconclusive(register):
    events = with_values(units(**GAIN), "crash", control=rate(0.05, 300), green=rate(0.15, 300))
    verdict, summary = told(register(PURCHASE, CRASH, sample_size=600), events)
    assert verdict == "inconclusive"
    assert "not shown to be safe" in summary


def test_a_gain_awaits_a_guardrail_with_a_longer_window(register):
    rig = register(PURCHASE, CRASH | {"window": "P7D"}, sample_size=600, min_duration="none")
    assert told(rig, (event | {"time": at()} for event in units(**GAIN)))[0] == "continue"
    rig.send({"unit": "anyone", "values": {"crash": 0}, "time": at()})
    rig.advance(days=10)
    assert told(rig)[0] == "better"


def test_futility_advises_stopping_without_claiming_no_effect(register):
    rig = register(PURCHASE | {"mde": {"absolute": 0.2}})
    verdict, summary = told(rig, units(control=rate(0.2, 300), green=rate(0.2, 300)))
    assert verdict == "futile"
    assert summary.startswith("Stopping is advised: green changes purchase by between")
    assert "and is unlikely to reach the gain that matters" in summary
    assert "does not show that there is no effect" in summary


def test_inconclusive_says_what_is_plausible_and_what_would_settle_it(register):
    rig = register()
    verdict, summary = told(rig, units(control=rate(0.2, 500), green=rate(0.23, 500)))
    assert verdict == "inconclusive"
    assert "remains plausible" in summary
    assert f"about {rig.status['results'][0]['units_to_settle']:,} units" in summary
    assert "no difference" not in summary


def test_treatments_that_wait_alike_share_a_clause(register):
    _, summary = told(register(variants=["control", "red", "green", "blue"]))
    assert summary.count("has no result") == 1
    assert "each of red, green and blue has no result for purchase" in summary


def test_an_experiment_stopped_with_no_data_speaks_of_no_range(register):
    rig = register()
    rig.stop()
    verdict, summary = told(rig)
    assert verdict == "inconclusive"
    assert "range" not in summary
    assert "The plan called for 1,000 units." in summary


def test_open_windows_explain_why_nothing_is_analysed(register):
    rig = register(PURCHASE | {"window": "P7D"})
    _, summary = told(rig, (event | {"time": at()} for event in units(**GAIN)))
    assert "whose windows have ended" in summary
    assert "with a window still open: 600." in summary


def test_a_one_sided_test_gives_one_bound(register):
    assert " points at worst" in told(register(sides=1), units(**GAIN))[1]


def test_a_one_sided_test_does_not_hide_a_loss(register):
    rig = register(sides=1)
    _, summary = told(rig, units(control=rate(0.3, 500), green=rate(0.1, 500)))
    assert "at worst (observed: -20.0 points)" in summary
    assert rig.status["results"][0]["units_to_settle"] > 1000


def test_a_win_quotes_its_forecast_and_says_when_it_has_faded(register):
    rig = register(sample_size=10_000)
    _, summary = told(rig, units(control=rate(0.1, 100), green=rate(0.7, 100)))
    forecast = rig.status["results"][0]["forecast"]["estimate"]
    assert 5 < forecast < 6
    assert f"expect about {forecast:+.1%}" in summary
    _, summary = told(rig, units(control=rate(0.1, 900), green=rate(0.1, 900)))
    assert "The effect has not held steady: green's estimate for purchase was +" in summary
    assert "at the decision, and is now +6.0 points." in summary
    assert "expect" not in summary


def test_a_win_shows_the_primary_metrics_that_did_not_gain(register):
    events = with_values(units(**GAIN), "revenue", control=rate(0.5, 300), green=rate(0.42, 300))
    verdict, summary = told(
        register(PURCHASE, REVENUE | {"role": "primary"}, sample_size=600), events
    )
    assert verdict == "better"
    assert "No gain is shown where it changes revenue by between -" in summary


def test_a_blind_test_does_not_count_each_variant_s_buyers(register):
    rig, events = register(PURCHASE, REVENUE, method={"type": "fixed"}), units(**GAIN)
    for event in events:
        event["values"]["revenue"] = 9.5 * event["values"]["purchase"] or None
    rig.send(events)
    status = rig.status
    assert [result["metric"] for result in status["results"]] == ["purchase"]
    assert {check["state"] for check in status["health"]} == {"pass"}
    rig.send(units(**GAIN))
    assert len(rig.status["results"]) == 2


@pytest.mark.parametrize(
    ("metric", "amount", "width", "text"),
    [
        (PURCHASE, -0.012, 0.04, "-1.2"),
        (PURCHASE, 0.00004, 0.04, "+0.0040"),
        (REVENUE, 12345.678, 5000, "+12,346"),
        (REVENUE, 200.123, 0.3, "+200.12"),
        (REVENUE, -0.0, 1, "+0"),
        (REVENUE, 1.5e40, 1e40, "+1.5e+40"),
    ],
)
def test_a_change_has_the_digits_that_its_interval_needs(metric, amount, width, text):
    assert format_change(Metric.model_validate(metric), amount, width) == text
