"""A metric that names an entry of the catalogue. Only a service can copy that entry in."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from peekproof.design.fields import Key
from peekproof.design.metric import Metric


class MetricUse(BaseModel, extra="allow"):
    """A metric of the catalogue. Any other field of a metric overrides the catalogue's."""

    use: Key


def uses_of(body: Any) -> dict[int, dict[str, Any]]:
    """The metrics of a body, as it was sent, that are still to be completed, by their position."""
    metrics = body.get("metrics") if isinstance(body, dict) else None
    listed = enumerate(metrics if isinstance(metrics, list) else ())
    return {at: metric for at, metric in listed if _awaits_catalogue(metric)}


def _awaits_catalogue(metric: object) -> bool:
    fields = metric if isinstance(metric, dict) else {}
    return isinstance(fields.get("use"), str) and fields.get("copied") is None


def _check_whole(metric: Any) -> Any:
    if _awaits_catalogue(metric):
        raise ValueError(
            "`use` needs a service's catalogue, and there is none here. In its place write the "
            "metric's `definition`, `baseline` and `sd` from GET /v1/metrics; or use the whole "
            "`registration` from GET /v1/experiments/{key}."
        )
    return metric


WholeMetric = Annotated[
    Metric, BeforeValidator(_check_whole, json_schema_input_type=Metric | MetricUse)
]
