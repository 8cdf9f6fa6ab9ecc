"""The plan that a team commits to before launch."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import rfc8785
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    model_validator,
)

from peekproof.design.fields import (
    Duration,
    Key,
    Name,
    Positive,
    Strict,
    check_duration,
    duration_micros,
)
from peekproof.design.metric import Metric, QuantileCap
from peekproof.design.reach import Audience, Layer, Notes, Share, Tags
from peekproof.design.summable import as_summed, check_summable
from peekproof.design.use import WholeMetric
from peekproof.timing import WEEK

MAX_METRICS, MAX_COMPARISONS = 50, 1000
# A value's position takes one byte of the key that tells a retry.
MAX_NAMED_VALUES = 256

Fraction = Annotated[float, Field(ge=0.001, le=1)]
MinDuration = Annotated[
    str,
    Field(max_length=40, examples=["auto", "none", "P14D"]),
    BeforeValidator(lambda text: "auto" if text is None else text),
    AfterValidator(lambda text: text if text in ("auto", "none") else check_duration(text)),
]


class Anytime(Strict):
    """Every unit is a look, and alpha is spent continuously up to the planned sample."""

    type: Literal["anytime"] = "anytime"


class GroupSequential(Strict):
    """A few looks at registered fractions of the sample, with Lan-DeMets alpha spending."""

    type: Literal["group_sequential"] = "group_sequential"
    looks: (
        Annotated[int, Field(ge=1, le=100)]
        | Annotated[list[Fraction], Field(min_length=1, max_length=100)]
    ) = 5
    """A number of equally spaced looks, or rising fractions that end with 1."""
    spending: Literal["obrien_fleming", "pocock", "kim_demets", "hwang_shih_decani"] = (
        "obrien_fleming"
    )
    parameter: Annotated[float, Field(ge=-20, le=20)] | None = None
    """The exponent of `kim_demets` (2 by default) or the gamma of `hwang_shih_decani` (-4)."""

    @property
    def fractions(self) -> list[float]:
        if isinstance(self.looks, int):
            return [look / self.looks for look in range(1, self.looks + 1)]
        return self.looks

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.fractions[-1] != 1 or any(b - a < 0.000999 for a, b in pairwise(self.fractions)):
            raise ValueError("`looks` must rise by at least 0.001 each, and end with 1")
        default = {"kim_demets": 2.0, "hwang_shih_decani": -4.0}.get(self.spending)
        if self.parameter is None:
            self.parameter = default
        elif default is None:
            raise ValueError(f"`{self.spending}` spending takes no `parameter`")
        elif self.spending == "kim_demets" and self.parameter <= 0:
            raise ValueError("the `parameter` of `kim_demets` must be positive")
        return self


class Mixture(Strict):
    """A normal-mixture confidence sequence: no horizon, tightest near the planned sample."""

    type: Literal["mixture"] = "mixture"


class Bayesian(Strict):
    """Decides when the Bayes factor under a normal prior reaches 1/alpha."""

    type: Literal["bayesian"] = "bayesian"
    prior_sd: Positive
    """The prior's standard deviation of the difference, in the primary metric's unit."""


class Fixed(Strict):
    """One look, at the planned sample. No outcome is shown before it."""

    type: Literal["fixed"] = "fixed"


Method = Annotated[
    Anytime | GroupSequential | Mixture | Bayesian | Fixed, Field(discriminator="type")
]


class Design(Strict):
    """Everything in a registration but its name."""

    hypothesis: Annotated[str, Field(max_length=5000)] | None = None
    alpha: Annotated[float, Field(ge=1e-6, le=0.3)] = 0.05
    """The chance of any false verdict, over all primary metrics and treatments together."""
    sides: Annotated[int, Field(ge=1, le=2)] = 2
    power: Annotated[float, Field(ge=0.5, le=0.999)] = 0.8
    sample_size: Annotated[int, Field(ge=4, le=10**12)] | None = None
    """Units over all variants. Left out, it is computed from the deciding metrics."""
    variants: Annotated[list[Name], Field(min_length=2, max_length=20)]
    """The control comes first."""
    weights: list[Positive] = Field(default=[], max_length=20)
    """Relative shares of the traffic; equal by default."""
    metrics: Annotated[list[WholeMetric], Field(min_length=1, max_length=MAX_METRICS)]
    method: Method = Field(default_factory=Anytime)
    design: Literal["independent", "paired"] = "independent"
    """In a paired design every unit is scored under every variant."""
    source: Literal["events", "totals"] = "events"
    min_duration: MinDuration = "auto"
    """The time that the analysed exposures must span before any verdict but `worse`. `auto` is a
    week where exposures have times and the design is independent, and otherwise `none`."""
    grace: Duration = "PT1H"
    """How long a look waits for values that are on their way. Later ones count at later looks."""
    segments: dict[Name, Annotated[list[Name], Field(min_length=1, max_length=50)]] = Field(
        default={}, max_length=10
    )
    share: Share = 1.0
    """The share of new units that assignment enrols at launch."""
    audience: Audience = Field(default={})
    """Assignment enrols only units that have, for each of these attributes, one of its values."""
    layer: Layer | None = None
    on_alarm: Literal["notify", "withdraw"] = "notify"
    """With `withdraw`, the control is served in place of a variant that has an alarm."""
    owner: Name | None = Field(default=None, exclude=True)
    """Like `tags` and `notes`, it is no part of the plan or its fingerprint."""
    tags: Tags = Field(default=[], exclude=True)
    notes: Notes | None = Field(default=None, exclude=True)

    @property
    def labels(self) -> dict[str, Any]:
        """Those that were given."""
        given = self.model_fields_set & {"owner", "tags", "notes"}
        return {name: getattr(self, name) for name in given}

    @property
    def shares(self) -> list[float]:
        total = sum(self.weights)
        return [weight / total for weight in self.weights]

    @property
    def groups(self) -> int:
        """All units are one, and each level of a segment is another."""
        return 1 + sum(map(len, self.segments.values()))

    @property
    def paired(self) -> bool:
        return self.design == "paired"

    def is_share(self, metric: Metric) -> bool:
        """Whether a binary metric's value may be the share of a unit's samples that are 1."""
        readers = (other for other in self.metrics if set(other.outcomes) & set(metric.outcomes))
        return self.paired and all(reader.type == "binary" for reader in readers)

    @property
    def kind(self) -> Literal["independent", "paired", "totals"]:
        """Its design, counting running totals as one. Each has its own classes."""
        return "totals" if self.source == "totals" else self.design

    def least_span(self, *, timed: bool) -> int:
        """`min_duration`, for exposures that have times or have none."""
        if self.min_duration == "auto":
            return WEEK if timed and self.kind == "independent" else 0
        return 0 if self.min_duration == "none" else duration_micros(self.min_duration)

    @property
    def windowed(self) -> bool:
        return any(metric.window != "none" for metric in self.metrics)

    @model_validator(mode="before")
    @classmethod
    def _leaves_windows_to_the_query(cls, body: Any) -> Any:
        totals = isinstance(body, dict) and body.get("source") == "totals"
        if totals and isinstance(metrics := body.get("metrics"), list):
            return body | {"metrics": [as_summed(metric) for metric in metrics]}
        return body

    @model_validator(mode="after")
    def _has_sound_variants(self) -> Self:
        _require_distinct("variants", self.variants)
        self.weights = self.weights or [1.0] * len(self.variants)
        if len(self.weights) != len(self.variants):
            raise ValueError("give one weight for each variant")
        if min(self.shares) < 0.000999:
            raise ValueError("each variant needs at least 0.1% of the weight")
        for name, levels in self.segments.items():
            _require_distinct(f"the levels of segment {name!r}", levels)
        if self.groups * len(self.metrics) * (len(self.variants) - 1) > MAX_COMPARISONS:
            raise ValueError(
                f"metrics × treatments × segments come to more than {MAX_COMPARISONS} comparisons"
            )
        return self

    @model_validator(mode="after")
    def _has_sound_metrics(self) -> Self:
        _require_distinct("metric keys", (metric.key for metric in self.metrics))
        for position, metric in enumerate(self.metrics):
            metric.among(self.segments)
            metric.role = metric.role or ("secondary" if position else "primary")
            if (metric.role == "guardrail") != (metric.margin is not None):
                raise ValueError(f"{metric.key!r}: a guardrail, and no other role, has a `margin`")
            if metric.role == "guardrail" and metric.mde:
                raise ValueError(f"{metric.key!r}: a guardrail has a `margin`, not an `mde`")
        if not any(metric.role == "primary" for metric in self.metrics):
            raise ValueError("at least one metric must be primary")
        final = {name for m in self.metrics if m.window == "none" for name in m.inputs}
        summed = {name for m in self.metrics if m.window != "none" for name in m.inputs}
        covariates = {name for metric in self.metrics for name in metric.covariates}
        if len(final | summed | covariates) > MAX_NAMED_VALUES:
            raise ValueError(f"the metrics may read {MAX_NAMED_VALUES} different values at most")
        if both := final & summed:
            raise ValueError(f"{min(both)!r} is read both with and without a window: choose one")
        if both := covariates & (final | summed):
            raise ValueError(
                f"{min(both)!r} is an outcome, but a covariate must be known before exposure"
            )
        return self

    @model_validator(mode="after")
    def _suits_its_design_and_source(self) -> Self:
        for metric in self.metrics if self.kind != "independent" else ():
            instead = (
                "an independent design, not a paired one" if self.paired else "events, not totals"
            )
            if self.kind not in metric.kind.designs:
                raise ValueError(f"{metric.key!r}: a {metric.type} metric needs {instead}")
            if isinstance(metric.cap, QuantileCap):
                raise ValueError(
                    f"{metric.key!r}: a `cap` by quantile needs {instead}. Give [low, high]"
                )
        if self.paired:
            if self.audience or self.layer or self.share < 1 or self.on_alarm != "notify":
                raise ValueError(
                    "a paired design has no assignment, so no `share`, `audience`, `layer` or "
                    "`on_alarm`"
                )
            if self.windowed or len(set(self.weights)) > 1:
                raise ValueError('a paired design needs equal weights and "window": "none"')
            if any(metric.adjusters.columns for metric in self.metrics):
                raise ValueError("a paired design takes no covariate")
        if self.source == "totals":
            if self.paired:
                raise ValueError("totals cannot carry a paired design: send events")
            check_summable(self.metrics)
        elif any(metric.queried for metric in self.metrics):
            raise ValueError("only totals have `queried`: give its `window` to the metric")
        return self


class Registration(Design):
    """An experiment's plan. From its first unit on, nothing edits it."""

    key: Key
    """A URL-safe name. Once it has had a unit, it is never reused."""

    _sent: Any = PrivateAttr(default=None)

    @property
    def sent(self) -> Any:
        """The body before any default was filled in: an older experiment had other defaults."""
        return self._sent

    @property
    def fingerprint(self) -> str:
        """For a new registration only: a stored one keeps the fingerprint that it was given."""
        return fingerprint_of(self.model_dump(mode="json"))

    @model_validator(mode="wrap")
    @classmethod
    def _keep_the_body(cls, body: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        registration = validate(body)
        if isinstance(body, dict):
            registration._sent = body
        return registration


def fingerprint_of(document: dict[str, Any]) -> str:
    """SHA-256 of the document in RFC 8785 form."""
    return sha256(rfc8785.dumps(document)).hexdigest()


def _require_distinct(what: str, names: Iterable[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{what} must differ, but {name!r} appears twice")
        seen.add(name)
