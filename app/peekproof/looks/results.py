"""What the monitor reports: results now, and the history that led to them."""

from datetime import datetime
from typing import Literal

from peekproof.design.fields import Reply
from peekproof.design.metric import Role

ResultVerdict = Literal["better", "worse", "safe", "futile", "inconclusive", "continue"]


class Observed(Reply):
    """A plain count and mean: unweighted, and with no covariate."""

    n: int
    mean: float | None


class Figures(Reply):
    control: Observed
    treatment: Observed


class StepShares(Figures):
    """The share of the exposed units that have so far taken a funnel's steps up to this one."""

    step: str


class Arm(Reply):
    n: int
    """Units in the analysis, whose windows may still be open."""
    mean: float | None
    """The estimate of the value at the end of the window. For a quantile metric, the quantile."""
    variance: float | None = None
    observed: Observed | None = None
    """The units whose windows have ended."""


class Interval(Reply):
    """An estimate with its always-valid bounds. A bound that is unknown or endless is null."""

    estimate: float
    lower: float | None
    upper: float | None


class Decision(Reply):
    """The moment at which a verdict was reached."""

    verdict: ResultVerdict
    units: int
    """Analysed units, over all variants."""
    at: datetime
    difference: Interval
    lift: Interval | None
    p_value: float | None
    adjusted_estimate: float | None = None
    """The difference, corrected for the exaggeration that stopping early brings."""
    span_days: float | None = None
    """How long a time the exposures covered, if they had times."""


class Posterior(Reply):
    """The Bayesian reading. It never decides."""

    chance_to_beat_control: float
    expected_loss: float
    bayes_factor: float | None


class Segment(Reply):
    name: str
    level: str


class Result(Reply):
    """One treatment against the control, on one metric."""

    metric: str
    role: Role
    variant: str
    segment: Segment | None = None
    verdict: ResultVerdict
    control: Arm
    treatment: Arm
    difference: Interval | None
    """Treatment minus control."""
    lift: Interval | None
    """The difference over the control's absolute mean; null while that mean could be zero."""
    p_value: float | None
    """Always valid, and adjusted for its family: compare it with the registered alpha."""
    exceeds_mde: bool | None
    decision: Decision | None
    standard_error: float | None = None
    """Of the difference, for pooling experiments. An interval made from it is not always valid."""
    waiting_for: str | None = None
    """Why there is no interval yet."""
    units_to_settle: int | None = None
    """For `inconclusive`: the sample that a new experiment would need to settle it."""
    posterior: Posterior | None = None
    so_far: Figures | None = None
    """Every exposed unit's value up to now, open windows included. It is for reading only."""
    steps: list[StepShares] | None = None
    """For a funnel, the same for each step. Segments have none."""
    span_days: float | None = None
    """How long a time the exposures in the analysis cover, if they have times."""
    closed_windows_only: bool = False
    """Whether open windows are left out, because the variants' outcomes come at unlike times."""
    widened_by_aliases: bool = False
    """Whether an end of the interval allows more than a standard error for who signs in."""
    variance_removed: float | None = None
    """The share of the difference's variance that the covariates removed; 0 while they are not
    used, and null if the metric has none."""
    quantile: float | None = None
    """For a quantile metric, which one each `mean` is."""
    cap: float | None = None
    """Where a `cap` by quantile was fixed."""
    forecast: Interval | None = None
    """The lift to expect after shipping: shrunk for the winner's curse. It never decides."""
    forecast_difference: Interval | None = None
    """The same as a difference."""
    holds_back_win: bool = False
    """For one of several primary metrics: whether a loss as large as its `mde` is still to be
    ruled out. Its final look ends that wait."""


class Alarm(Reply):
    """A treatment that is doing clearly worse so far. It is no verdict."""

    variant: str
    metric: str
    since: datetime
    summary: str


class Point(Reply):
    """One comparison at a checkpoint."""

    metric: str
    variant: str
    units: int | None = None
    """The metric's own analysed units, where the checkpoint has the slowest primary metric's."""
    difference: Interval | None
    z: float | None
    boundary: float | None


class Checkpoint(Reply):
    units: int
    at: datetime
    progress: float
    alpha_spent: float
    results: list[Point]


class LedgerEntry(Reply):
    """A look, a decision or an admin's action."""

    kind: str
    """`look`, `decision`, `alarm`, `register`, or an action such as `stop` or `settle`."""
    at: datetime
    detail: str
    by: str | None = None
    """For an action, the name and id of the key that did it."""
    units: int | None = None
    metric: str | None = None
    variant: str | None = None
    verdict: ResultVerdict | None = None
    fraction: float | None = None
    z: float | None = None
    boundary: float | None = None
    alpha_spent: float | None = None


History = list[Checkpoint | LedgerEntry]
