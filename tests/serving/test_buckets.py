import random

import numpy as np
import pytest
from growthbook import Experiment, GrowthBook
from scipy.stats import chi2_contingency, chisquare

from peekproof.design.registration import Registration
from peekproof.serving.buckets import bucket, ranges_of, variant_at


def plan(weights):
    return Registration(
        key="checkout",
        variants=[f"v{at}" for at in range(len(weights))],
        weights=weights,
        metrics=[{"key": "purchase", "type": "binary", "window": "none"}],
    )


def identifiers(count, seed):
    rng = random.Random(seed)
    for number in range(1, count + 1):
        text = "".join(rng.choices("az09-_ @éßЖ用户🙂👩𝒳\ufeff", k=rng.randint(1, 12)))
        yield (number, f"user-{number}", f"{rng.getrandbits(128):x}", text)[number % 4]


@pytest.mark.parametrize(
    ("weights", "traffic"), [([1, 1], 1), ([9, 1], 0.5), ([1, 1, 1], 0.1), ([3, 5, 7, 11], 0.93)]
)
def test_agrees_with_growthbook(weights, traffic):
    registration, sdk = plan(weights), GrowthBook()
    experiment = Experiment(
        key="checkout",
        variations=registration.variants,
        weights=registration.shares,
        coverage=traffic,
        hashVersion=2,
    )
    seen, edges = set(), set()
    for unit in identifiers(25_000, seed=sum(weights)):
        sdk.set_attributes({"id": unit})
        theirs = sdk.run(experiment)
        ours = variant_at(registration, traffic, bucket("checkout", unit))
        if ours != (theirs.variationId if theirs.inExperiment else None):
            assert ours is None or not theirs.inExperiment, unit
            edges.add(bucket("checkout", unit))
        seen.add(ours)
    assert seen >= set(range(len(weights)))
    # The SDK does not round a variant's part to whole buckets, so its last may differ.
    assert len(edges) <= (len(weights) if traffic < 1 else 0)


@pytest.mark.parametrize("variants", [2, 3, 5, 7, 10])
def test_a_small_share_splits_equal_variants_evenly(variants):
    registration, places = plan([1] * variants), np.arange(10_000) / 10_000
    for share in (0, 0.0001, 0.001, 0.002, 0.005, 0.01, 0.03, 0.07):
        ranges = ranges_of(registration, share)
        (taken,) = {np.sum((start <= places) & (places < end)) for start, end in ranges}
        assert 0 <= taken - round(share * 10_000 / variants, 6) < 1


def test_more_traffic_never_moves_a_unit():
    registration = plan([5, 2, 3])
    for place in np.arange(10_000) / 10_000:
        ramp = [variant_at(registration, share, place) for share in (0, 0.01, 0.1, 0.5, 1)]
        enrolled = ramp[ramp.count(None) :]
        assert ramp[0] is None
        assert set(enrolled) == {ramp[-1]} != {None}


def test_consecutive_ids_split_evenly_and_experiments_are_independent():
    places = [[bucket(key, unit) for unit in range(20_000)] for key in ("test-1", "test-2")]
    table = np.histogram2d(*places, bins=4, range=[[0, 1], [0, 1]])[0]
    assert chisquare(table.sum(axis=0)).pvalue > 0.001
    assert chi2_contingency(table).pvalue > 0.001


@pytest.mark.parametrize(
    "weights", [[2, 1, 1], [9, 1], [99, 1], [3, 2], [34, 33, 33], [3, 5, 7, 11]]
)
def test_rounding_a_small_share_keeps_unequal_weights(weights):
    registration, places, before = plan(weights), np.arange(10_000) / 10_000, 0
    for share in np.geomspace(0.0001, 0.5, 80):
        ranges = ranges_of(registration, share)
        taken = np.array([np.sum((start <= places) & (places < end)) for start, end in ranges])
        assert np.all(taken >= before)
        assert share * 10_000 <= taken.sum() <= share * 10_000 + sum(weights)
        # The units that 20 million visitors would give.
        units, before = 2000 * taken, taken
        assert chisquare(units, units.sum() * np.array(registration.shares)).pvalue > 0.01
