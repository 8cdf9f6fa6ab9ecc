import pytest
from pydantic import ValidationError

from peekproof.design.registration import Registration
from tests.live import BASKET, CRASH, PURCHASE, REVENUE, plan

WEEK = PURCHASE | {"window": "P7D"}


def fingerprint(*metrics, **fields):
    return Registration.model_validate(plan(*metrics, key="k", **fields)).fingerprint


def sequential(**fields):
    return {"type": "group_sequential"} | fields


REFUSALS = [
    (plan(key="a/b"), "key"),
    (plan(key="a\n"), "key"),
    (plan(alfa=0.1), "alfa"),
    (plan(alpha=0), "alpha"),
    (plan(alpha="0.05"), "alpha"),
    (plan(alpha=float("nan")), "alpha"),
    (plan(sides=True), "sides"),
    (plan(power=80), "power"),
    (plan(sample_size=0), "sample_size"),
    (plan(variants=["control"]), "variants"),
    (plan(variants=["a", "a"]), "'a' appears twice"),
    (plan(variants=["a", "b\n"]), "printable"),
    (plan(weights=[1, 1, 1]), "one weight for each"),
    (plan(weights=[1, 0]), "weights"),
    (plan(weights=[1e6, 1]), "0.1% of the weight"),
    (plan(grace="1h"), "ISO 8601"),
    (plan(grace="-PT1H"), "ISO 8601"),
    (plan(min_duration="P1M"), "ISO 8601"),
    (plan(segments={"os": ["ios", "ios"]}), "'ios' appears twice"),
    (plan(method={"type": "bayesian"}), "prior_sd"),
    (plan(method={"type": "fixed", "looks": 2}), "looks"),
    (plan(method=sequential(looks=[0.5, 0.9])), "end with 1"),
    (plan(method=sequential(looks=[0.6, 0.3, 1])), "must rise"),
    (plan(method=sequential(parameter=2)), "takes no `parameter`"),
    (plan(method=sequential(spending="kim_demets", parameter=0)), "positive"),
    (plan({"key": "purchase", "type": "binary"}), "window"),
    (plan(PURCHASE | {"window": "P0D"}), "longer than zero"),
    (plan(PURCHASE | {"window": "P99999999999D"}), "3650 days"),
    (plan(PURCHASE, PURCHASE), "'purchase' appears twice"),
    (plan(PURCHASE | {"role": "secondary"}), "must be primary"),
    (plan(PURCHASE | {"baseline": 10}), "write 10% as 0.1"),
    (plan(PURCHASE | {"cap": [0, 1]}), "no `cap`"),
    (plan(PURCHASE | {"mde": {"absolute": -0.01}}), "absolute"),
    (plan(PURCHASE | {"mde": {"absolute": 0.01, "relative": 0.1}}), "either"),
    (plan(PURCHASE | {"mde": {"absolute": 2}}), "write 2 points as 0.02"),
    (plan(PURCHASE | {"margin": {"absolute": 0.1}}), "a guardrail, and no other role"),
    (plan(PURCHASE, CRASH | {"margin": None}), "a guardrail, and no other role"),
    (plan(PURCHASE, CRASH | {"mde": {"absolute": 0.1}}), "not an `mde`"),
    (plan(PURCHASE, CRASH | {"margin": {"absolute": 1}}), "write 2 points as 0.02"),
    (plan(PURCHASE, CRASH | {"direction": "increase", "margin": {"relative": 5}}), "5% as 0.05"),
    (plan(PURCHASE | {"track": {"event": "Bought"}}), "only ever 1"),
    (plan(REVENUE | {"cap": [5, 5]}), "low below high"),
    (plan(REVENUE | {"numerator": "paid"}), "takes no `numerator`"),
    (plan(BASKET | {"denominator": None}), "a ratio needs"),
    (plan(BASKET | {"denominator": "paid"}), "must differ"),
    (plan(REVENUE | {"covariate": "revenue"}), "known before exposure"),
    (plan(REVENUE, PURCHASE | {"field": "revenue", "window": "P1D"}), "with and without a window"),
    (plan(PURCHASE | {"window": "P1D"}, design="paired"), "paired"),
    (plan(BASKET, design="paired"), "paired"),
    (plan(design="paired", weights=[2, 1]), "equal weights"),
    (plan(WEEK | {"covariate": "history"}, source="totals"), 'no stored "history"'),
    (plan(WEEK | {"track": {"event": "Paid"}}, source="totals"), "no `track`"),
    (
        plan(WEEK, WEEK | {"key": "later", "field": "purchase", "delay": "P7D"}, source="totals"),
        "both read the query's column 'purchase'",
    ),
    (plan(PURCHASE | {"queried": {"window": "P1D"}}), "only totals have `queried`"),
    (plan(source="totals", design="paired"), "send events"),
]


@pytest.mark.parametrize(("body", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_an_unsound_plan_is_refused_with_the_cause(body, cause):
    with pytest.raises(ValidationError) as refusal:
        Registration.model_validate(body)
    assert cause in " ".join(f"{error['loc']} {error['msg']}" for error in refusal.value.errors())


def test_a_harm_that_is_a_rise_may_be_a_multiple_of_the_rate():
    body = plan(PURCHASE, CRASH | {"margin": {"relative": 2}})
    assert Registration.model_validate(body).metrics[1].margin.relative == 2


def test_the_fingerprint_ignores_spelling_but_no_choice():
    spelled_out = {"weights": [1, 1.0], "alpha": 5e-2, "method": {"type": "anytime"}}
    assert fingerprint() == fingerprint(PURCHASE | {"role": "primary"}, **spelled_out)
    choices = [
        fingerprint(),
        fingerprint(sides=1),
        fingerprint(variants=["green", "control"]),
        fingerprint(grace="PT2H"),
        fingerprint(PURCHASE | {"direction": "decrease"}),
        fingerprint(PURCHASE | {"mde": {"relative": 0.1}}),
        fingerprint(PURCHASE | {"mde": {"absolute": 0.1}}),
    ]
    assert len(set(choices)) == len(choices)
