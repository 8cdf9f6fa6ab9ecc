"""A made-up shop's exposures and orders, its registration, and the query that joins them."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from peekproof.timing import DAY, to_micros

TABLES = {
    "exposures": "user_id bigint, variant varchar, exposed_at timestamp, platform varchar, "
    "spent_before double, orders_before bigint",
    "orders": "user_id bigint, ordered_at timestamp, total double",
}

QUERY = """
SELECT e.user_id AS unit, e.variant, e.exposed_at, e.platform, e.spent_before, e.orders_before,
       COUNT(o.total) > 0 AS purchase, COUNT(o.total) AS orders,
       COALESCE(SUM(o.total), 0) AS revenue, LEAST(COUNT(o.total), 2) AS repeat_steps
FROM exposures e
LEFT JOIN orders o ON o.user_id = e.user_id
  AND o.ordered_at >= e.exposed_at AND o.ordered_at < e.exposed_at + INTERVAL '7' DAY
GROUP BY e.user_id, e.variant, e.exposed_at, e.platform, e.spent_before, e.orders_before
"""

_BASKET = {"type": "ratio", "numerator": "revenue", "denominator": "orders"}
_METRICS = {
    "purchase": {"type": "binary"},
    "revenue": {"type": "mean", "cap": [0, 300], "covariate": "spent_before"},
    "basket": _BASKET,
    "orders": {"type": "mean", "covariate": ["orders_before", "platform"]},
    "repeat": {"type": "funnel", "steps": ["first", "second"]},
}
_VARIANTS, _PLATFORMS = ["control", "green"], ["web", "ios", "android"]
_FILES = 8


def registration(key: str, units: int) -> dict[str, object]:
    return {
        "key": key,
        "source": "totals",
        "sample_size": units,
        "variants": _VARIANTS,
        "segments": {"platform": _PLATFORMS},
        "metrics": [{"key": key, "window": "P7D", **own} for key, own in _METRICS.items()],
    }


def write(folder: Path, units: int) -> list[int]:
    """So many units whose windows have ended, and a twentieth more who came yesterday.

    Gives how many of the former bought in time, by variant.
    """
    rng, now = np.random.default_rng(1), to_micros(datetime.now(UTC))
    buyers = np.zeros(len(_VARIANTS), int)
    for part, ids in enumerate(np.array_split(np.arange(units * 21 // 20), _FILES)):
        variant, appetite = rng.integers(0, 2, len(ids)), rng.gamma(0.4, 0.8, len(ids))
        exposed = now - np.where(ids < units, rng.integers(12 * DAY, 30 * DAY, len(ids)), DAY)
        before = rng.poisson(3 * appetite)
        exposures = {
            "user_id": ids,
            "variant": pa.array(_VARIANTS).take(variant),
            "exposed_at": _times(exposed),
            "platform": pa.array(_PLATFORMS).take(rng.integers(0, 3, len(ids))),
            "spent_before": before * rng.lognormal(3.5, 0.5, len(ids)),
            "orders_before": before,
        }
        buyer = np.repeat(np.arange(len(ids)), rng.poisson(appetite * (1 + 0.02 * variant)))
        # Half a day either side of the window's end is left clear, as engines round times.
        waited = rng.integers(0, 10, len(buyer)) * DAY + DAY // 2
        orders = {
            "user_id": ids[buyer],
            "ordered_at": _times(exposed[buyer] + waited),
            "total": rng.lognormal(3.5, 0.8, len(buyer)).round(2),
        }
        buyers += np.bincount(variant[np.unique(buyer[(waited < 7 * DAY) & (ids[buyer] < units)])])
        for name, columns in zip(TABLES, (exposures, orders), strict=True):
            (folder / name).mkdir(exist_ok=True)
            pq.write_table(pa.table(columns), folder / name / f"{part}.parquet")
    return buyers.tolist()


def _times(micros: np.ndarray) -> np.ndarray:
    return micros.astype("datetime64[us]").astype("datetime64[ms]")
