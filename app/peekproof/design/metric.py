"""What an experiment measures."""

import builtins
from collections.abc import Mapping, Sequence
from math import inf, isfinite
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from peekproof.design.covariates import (
    HISTORY,
    MAX_COLUMNS,
    NAMES_ONLY,
    NONE,
    Covariates,
    covariates_named,
)
from peekproof.design.fields import (
    Duration,
    Key,
    Name,
    Number,
    Positive,
    Strict,
    check_duration,
    duration_micros,
    if_given,
)
from peekproof.design.metric_types import TYPES, MetricType
from peekproof.errors import InvalidInputError

Role = Literal["primary", "secondary", "guardrail"]
Direction = Literal["increase", "decrease"]
_Steps = Annotated[list[Name], Field(min_length=2, max_length=10)]

# The fields that have no bearing on a unit's value.
_BESIDE_THE_MEASURE = {
    *("key", "use", "copied", "role", "direction", "mde", "margin"),
    *("baseline", "sd", "quantile_sd", "correlation", "covariate", "denominator_covariate"),
}


class Effect(Strict):
    """The size of a change: give one of the two, positive whatever the direction."""

    absolute: Positive | None = if_given()
    """In the metric's own unit: 0.01 is one point of a rate."""
    relative: Positive | None = if_given()
    """As a share of the control's mean: 0.05 is 5%."""

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if (self.absolute is None) == (self.relative is None):
            raise ValueError('give either {"absolute": …} or {"relative": …}')
        return self


class QuantileCap(Strict):
    """A cap that the first units fix, over all variants together."""

    quantile: Annotated[float, Field(ge=0.9, le=0.9999)]
    """Of their values that are not 0."""

    # It is fixed once so many values lie above it, or this share of the plan is in with so many.
    ABOVE: ClassVar[int] = 20
    OF_THE_PLAN: ClassVar[float] = 0.25
    FEWEST: ClassVar[int] = 20


class Track(Strict):
    """The Segment track event that feeds a metric."""

    event: Name
    property: Name | None = None
    """The property that holds the value (a ratio's numerator). Without one, an event counts 1."""
    denominator_property: Name | None = None
    """The property that holds a ratio's denominator. Without one, an event counts 1."""
    refund_event: Name | None = if_given()
    """An event whose `property` is taken off the value, whatever its sign."""


class Fed(NamedTuple):
    """A value, and the track event and property that feed it. With no property, an event is 1."""

    value: str
    event: str
    property: str | None


def _check_window(text: str) -> str:
    if text != "none" and duration_micros(check_duration(text)) == 0:
        raise ValueError('a window must be longer than zero, or "none"')
    return text


def _check_type(name: str) -> str:
    if name not in TYPES:
        raise ValueError(f"the type is one of {', '.join(map(repr, TYPES))}")
    return name


class QueriedWindow(Strict):
    """The window that a warehouse's query applies."""

    window: Annotated[Duration, AfterValidator(_check_window)]
    delay: Duration | None = None

    @property
    def end(self) -> int:
        return sum(self.times.values())

    @property
    def times(self) -> dict[str, int]:
        return {name: duration_micros(text) if text else 0 for name, text in self}


class Metric(Strict):
    key: Name
    type: Annotated[str, Field(json_schema_extra={"enum": [*TYPES]}), AfterValidator(_check_type)]
    window: Annotated[str, Field(max_length=40), AfterValidator(_check_window)]
    """A duration such as `P7D`: the service adds up each unit's values for that long after its
    exposure. Or `none`: you send one final value for every unit, zeros too."""
    delay: Duration | None = if_given()
    """The window starts this long after the exposure."""
    queried: QueriedWindow | None = if_given()
    """Totals come final, so the service moves their `window` and `delay` here, for `sync`."""
    field: Name | None = None
    """The event value that it reads; its own key by default."""
    numerator: Name | None = None
    denominator: Name | None = None
    steps: _Steps | None = if_given()
    """A funnel's values. A unit counts if each is positive, in this order of their times."""
    step_events: _Steps | None = if_given()
    """The track event that feeds each step."""
    quantile: Annotated[float, Field(ge=0.001, le=0.999)] | None = if_given()
    """0.95 for the p95: of one value a unit or, with a window, of all the values in it."""
    role: Role | None = None
    """By default the first metric is primary and the rest are secondary."""
    direction: Direction = "increase"
    """Which way is good."""
    baseline: Number | None = None
    """The control's expected mean or quantile, for planning only."""
    sd: Positive | None = None
    """The control's expected standard deviation, for planning only."""
    quantile_sd: Positive | None = if_given()
    """For planning a quantile, in place of `sd`: its standard error × √units."""
    correlation: Annotated[float, Field(ge=0, le=0.999)] | None = None
    """For planning only: the expected correlation with the `covariate`, or between the variants'
    scores in a paired design."""
    mde: Effect | None = None
    """The least gain that matters."""
    margin: Effect | None = None
    """The most harm that a guardrail may take."""
    cap: Annotated[list[Number | None], Field(min_length=2, max_length=2)] | QuantileCap | None = (
        None
    )
    """`[low, high]`, or `{"quantile": 0.99}`: each unit's value (a ratio's numerator) is clipped
    to it."""
    covariate: Name | Annotated[list[Name], Field(min_length=1, max_length=MAX_COLUMNS)] | None = (
        None
    )
    """What is known before exposure, used to cut the variance (CUPED): a value's name, a segment's,
    `history`, a list of those, or `none`. With a window the default is `history`: the metric's own
    values in the 28 days before exposure. What a unit lacks counts 0."""
    denominator_covariate: Name | None = None
    """For a ratio: the denominator of the covariate."""
    track: Track | None = None
    use: Key | None = if_given()
    """A key of the catalogue, whose metric is copied in. Any other field overrides it."""
    copied: list[Name] | None = if_given(max_length=50)
    """The fields that `use` copied in. The service writes it, and then copies nothing more."""

    _segments: Mapping[str, Sequence[str]] = PrivateAttr(default={})
    _names_only: bool = PrivateAttr(default=False)

    @property
    def kind(self) -> builtins.type[MetricType]:
        return TYPES[self.type]

    @property
    def outcomes(self) -> list[str]:
        """What is analysed: one value, a ratio's two, or a funnel's last step."""
        return self.steps[-1:] if self.steps else self.inputs

    @property
    def inputs(self) -> list[str]:
        """The event values that it reads, covariates aside."""
        return self.steps or [n for n in (self.field, self.numerator, self.denominator) if n]

    @property
    def tracked(self) -> list[Fed]:
        """Refunds aside."""
        if not self.track:
            steps = zip(self.inputs, self.step_events or (), strict=False)
            return [Fed(step, event, None) for step, event in steps]
        properties = (self.track.property, self.track.denominator_property)
        named = zip(self.inputs, properties, strict=False)
        return [Fed(value, self.track.event, property) for value, property in named]

    @property
    def covariate_names(self) -> list[str]:
        return [self.covariate] if isinstance(self.covariate, str) else self.covariate or []

    @property
    def adjusters(self) -> Covariates:
        """All that `covariate` stands for."""
        names = self.covariate_names
        if not names or self.denominator_covariate or self._names_only:
            return Covariates(tuple(filter(None, (*names, self.denominator_covariate))))
        return covariates_named(names, len(self.outcomes), self._segments)

    @property
    def covariates(self) -> list[str]:
        """The event values that it reads as covariates."""
        return list(self.adjusters.values)

    @property
    def covariate_levels(self) -> list[tuple[str, str]]:
        """The segments' levels that it reads as covariates, by name."""
        segments = list(self._segments.items())
        return [(segments[at][0], segments[at][1][level]) for at, level in self.adjusters.levels]

    @property
    def always_adjusts(self) -> bool:
        """An earlier release's metric uses its covariate even where that does not help."""
        return self._names_only

    @property
    def is_binary(self) -> bool:
        """Whether a unit's value is 0 or 1."""
        return self.kind.binary

    @property
    def is_rate(self) -> bool:
        """Whether it is analysed as 0s and 1s, which any covariate but its history would undo."""
        return self.is_binary and not (self.adjusters.values or self.adjusters.levels)

    @property
    def limits(self) -> tuple[float, float]:
        """Those of a `cap` that was given as numbers."""
        low, high = self.cap if isinstance(self.cap, list) else (None, None)
        return -inf if low is None else low, inf if high is None else high

    @property
    def is_capped_above(self) -> bool:
        return isinstance(self.cap, QuantileCap) or self.limits[1] < inf

    @property
    def score_range(self) -> tuple[float, float]:
        """What paired scores are taken to lie within, until one does not."""
        return self.limits if isfinite(sum(self.limits)) else (0.0, 1.0)

    @property
    def may_fall_to_zero(self) -> bool:
        """Whether a paired score's range is not given, and 0 would be a failure."""
        return self.sign > 0 and not isfinite(sum(self.limits))

    @property
    def window_micros(self) -> int | None:
        return None if self.window == "none" else duration_micros(self.window)

    @property
    def delay_micros(self) -> int:
        return duration_micros(self.delay) if self.delay else 0

    @property
    def window_end(self) -> int:
        """How long after the exposure a unit's value is final; 0 with no window."""
        return self.delay_micros + (self.window_micros or 0)

    @property
    def measure(self) -> dict[str, Any]:
        """Equal for metrics that give every unit the same value."""
        times = {"window": self.window_micros, "delay": self.delay_micros}
        fields = self.model_dump(exclude=_BESIDE_THE_MEASURE | {"queried"})
        return fields | (self.queried.times if self.queried else times)

    @property
    def sign(self) -> int:
        """Multiplying a difference by it makes a gain positive."""
        return 1 if self.direction == "increase" else -1

    def among(self, segments: Mapping[str, Sequence[str]]) -> None:
        """Tells it the registration's segments, which `covariate` may name."""
        self._segments = segments

    def check_as_new(self) -> None:
        """Refuses what earlier releases accepted, and so what a stored plan may hold."""
        if not self._names_only and (fault := self._covariate_fault()):
            raise InvalidInputError(f"{self.key!r}: {fault}.")
        low, high = self.limits
        if low == -inf and high <= 0 <= (self.baseline or 0):
            raise InvalidInputError(
                f"{self.key!r}: `cap` is [low, high], so this would erase every positive value. "
                "A floor of 0 is [0, null]. If the values are negative, give a `baseline`."
            )

    @field_validator("cap", mode="wrap")
    @classmethod
    def _is_a_cap(cls, cap: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """One plain fault, in place of one for each form that it may have."""
        try:
            return validate(cap)
        except ValueError:
            raise ValueError(
                '`cap` is [low, high], each a number or null, or {"quantile": …} from 0.9 to 0.9999'
            ) from None

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        for name in (name for other in TYPES.values() for name in other.fields):
            unset = (None, NONE) if name == "covariate" else (None,)
            if name not in self.kind.fields and getattr(self, name) not in unset:
                raise ValueError(f"a {self.type} metric takes no `{name}`")
        self.kind.check(self)
        if "field" in self.kind.fields:
            self.field = self.field or self.key
        if self.delay and self.window == "none":
            raise ValueError('a `delay` puts off a window: give a `window`, such as "P7D"')
        if self.is_binary and self.baseline is not None and not 0 < self.baseline < 1:
            raise ValueError("a binary `baseline` is a rate between 0 and 1: write 10% as 0.1")
        counts_events = self.track and not (self.track.property or self.track.denominator_property)
        if counts_events and self.window == "none":
            raise ValueError("a `track` event with no `property` is only ever 1: give a `window`")
        if (track := self.track) and track.refund_event:
            if self.is_binary or self.window == "none" or not track.property:
                raise ValueError("a `refund_event` needs a `property`, summed over a `window`")
            if track.refund_event == track.event:
                raise ValueError("the `refund_event` must differ from the `event`")
        if self.limits[0] >= self.limits[1]:
            raise ValueError("`cap` is [low, high], with low below high")
        return self

    @model_validator(mode="after")
    def _has_its_covariate(self, info: ValidationInfo) -> Self:
        self._names_only |= info.context == NAMES_ONLY
        if self.covariate is None and self._can_have_history and not self._names_only:
            self.covariate = HISTORY
        return self

    @property
    def _can_have_history(self) -> bool:
        return self.window != "none" and self.kind.has_history

    def _covariate_fault(self) -> str | None:
        listed, adjusters = isinstance(self.covariate, list), self.adjusters
        if self.denominator_covariate and (
            listed or self.covariate in (HISTORY, NONE, *self._segments)
        ):
            return "`denominator_covariate` goes with one value's name. In a list, name both values"
        if isinstance(names := self.covariate, list) and len(set(names) - {NONE}) < len(names):
            return 'a list of covariates names each once, and has no "none"'
        if adjusters.history and not self._can_have_history:
            return 'only a sum, a rate or a ratio over a `window` has a "history". Name a value'
        if adjusters.columns > MAX_COLUMNS:
            return (
                f"its covariates come to {adjusters.columns} columns, and the limit is "
                f"{MAX_COLUMNS}. A segment has one for each level, and the history two, or three "
                "for a ratio"
            )
        return None

    @model_validator(mode="after")
    def _has_possible_effects(self) -> Self:
        """A margin that a rate cannot cross would call every treatment safe."""
        for name, effect, sign in (
            ("mde", self.mde, self.sign),
            ("margin", self.margin, -self.sign),
        ):
            if effect and self.is_binary:
                if (effect.absolute or 0) >= 1:
                    raise ValueError(f"a rate cannot move by its `{name}`: write 2 points as 0.02")
                if sign < 0 and (effect.relative or 0) >= 1:
                    raise ValueError(f"a rate cannot fall by its `{name}`: write 5% as 0.05")
        return self
