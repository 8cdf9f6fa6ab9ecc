"""An experiment's stopping rule, frozen at registration with every number that it needs.

A monitor keeps, for each comparison, the fractions of the scheduled looks `taken` and the
fraction last `watched`. At a permitted step with fraction t = `rule.fraction(...)`:

- once the final look is past, the critical z is `boundary.after(t, se)`;
- else if t >= `rule.next_look(taken)`, a scheduled look is taken, at
  `boundary.scheduled(Look(t, se, watched, taken))`. It is the final look if t >= 1;
- else it is `boundary.watch(t, se)`, which is infinite unless the rule is `continuous`.

While the exposures span less than `min_duration`, only harm is declared and the final look is not
due. The rest is spent as if it were watched, which is what lets `stop` lift the wait.
"""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from peekproof.design.calendar import Calendar
from peekproof.design.metric import Metric
from peekproof.design.registration import Anytime, Bayesian, Design, Fixed, GroupSequential
from peekproof.stats.anytime import (
    ALPHA_SHAPE,
    BETA_SHAPE,
    AnytimeBoundary,
    Shape,
    anytime_boundary,
)
from peekproof.stats.arrays import Floats
from peekproof.stats.group_sequential import (
    GroupSequentialBoundary,
    futility_boundary,
    group_sequential_boundary,
)
from peekproof.stats.mixture import MixtureBoundary, best_precision
from peekproof.stats.spending import Spending

AnyBoundary = AnytimeBoundary | GroupSequentialBoundary | MixtureBoundary


class HealthLimits(Struct, frozen=True, kw_only=True):
    """Where the health checks warn and fail. A share is "one in so many", to stay exact."""

    alpha: float = 0.001
    """The level of the sequential tests among the checks."""
    few: int = 10
    """Fewer units than this are no symptom."""
    lopsided: float = 10.0
    """Of the prior that losses fall on one variant alone: with it, 20 such units are an alarm."""
    conflicts_warn_one_in: int = 1000
    conflicts_fail_one_in: int = 100
    moved_fail_one_in: int = 20
    """A variant's units that were also seen in another fail once proven to be more than this."""
    missing_one_in: int = 10
    late_warn_one_in: int = 100
    late_fail_one_in: int = 20
    """0 where late values count, so that lateness alone never fails."""

    sorted_reversals_one_in: int = 20
    """Values move one way if fewer of their moves than this go the other."""
    sorted_moves: int = 20
    """This many moves one way are sorted."""
    sorted_shortfall: int = 5
    """So are fewer, where random order would give twice this many times more."""

    silence_chance: float = 1e-9
    """A variant lags once its silence is this unlikely."""
    widest_gap: float = 4.5
    """`sample_ratio` fails at about this many standard errors, so no more can be unmatched."""
    clear_drift: float = 3.0
    """In standard errors."""
    tolerated_bias: float = 0.25
    """In standard errors."""
    drift_block: int = 2
    """Of n values, the latest are the last 2√n to 4√n, times this."""
    allows_for_lag: bool = False
    """Whether a look that does not wait has its boundary raised for the bias that may be left."""


class Tuning(Struct, frozen=True, kw_only=True):
    """The values from which one version makes its rules. Earlier versions' are in `older`."""

    version: int
    alpha_shape: Shape
    beta_shape: Shape
    health: HealthLimits = HealthLimits()
    calendar: Calendar | None = None


TUNING = Tuning(
    version=4,
    alpha_shape=ALPHA_SHAPE,
    beta_shape=BETA_SHAPE,
    health=HealthLimits(late_fail_one_in=0, drift_block=1, allows_for_lag=True),
    calendar=Calendar(),
)
RULE_VERSION = TUNING.version


class Versioned(Struct, frozen=True, kw_only=True):
    """All that can be read of a rule from a newer release."""

    version: int


class Rule(Versioned, frozen=True, kw_only=True):
    """A boundary for each family of comparisons; None where the family is empty.

    A rule stored before a field existed reads as its default, so a default never changes, here or
    in `HealthLimits`: a new version gives other values in its `Tuning`.
    """

    alpha: float
    sample_size: int
    looks: tuple[float, ...]
    """The fractions of the scheduled looks. The last is 1: the final look."""
    continuous: bool
    """Whether every unit is a look, before the final look and after it."""
    blind: bool
    """Whether outcomes stay hidden until the final look."""
    least_information: float = 0.9
    """The share of its planned information that a comparison needs for a look to be due."""
    health: HealthLimits = HealthLimits()
    calendar: Calendar | None = None
    """With none, all units are one cohort, and a window is one stage that each unit closes."""

    primary: AnyBoundary
    futility: AnyBoundary | None
    """For primary metrics with an `mde`: futile when the z of falling short of it is this high."""
    secondary: AnyBoundary | None
    segments: AnyBoundary | None
    guardrail_worse: AnyBoundary | None
    """One-sided, for the z of harm beyond the margin."""
    guardrail_safe: AnyBoundary | None
    """One-sided, for the z of harm within the margin."""

    @property
    def waits_for_lag(self) -> bool:
        """Whether looks wait while a variant catches up with one that drifts."""
        return self.version >= 2

    @property
    def bounds_scores(self) -> bool:
        """Whether paired scores within a range are tested with a worst-case pair added."""
        return self.version >= 3

    @property
    def infers_ceilings(self) -> bool:
        """Whether so are those with no range, where 0 would be a failure."""
        return self.version >= 4

    @property
    def allows_for_merges(self) -> bool:
        """Whether a variant that loses more units to links widens intervals, and voids nothing."""
        return self.version >= 4

    @property
    def steadies_intervals(self) -> bool:
        """Whether an interval keeps its width when history moves a rate, and does not jump when
        the estimate leaves an earlier look's."""
        return self.version >= 4

    @property
    def pools_open_windows(self) -> bool:
        """As `StageColumns.pools`."""
        return self.version >= 4

    @property
    def doubts_tails(self) -> bool:
        """Whether the long tails of two small arms are not trusted to cancel."""
        return self.version >= 4

    @property
    def doubts_buckets(self) -> bool:
        """Whether a quantile's interval allows for where in its bucket the values lie."""
        return self.version >= 4

    @property
    def accepts_ties(self) -> bool:
        """Whether `safe` stands with an estimate just at the margin, as when all three are 0."""
        return self.version >= 4

    @property
    def waits_for_buyers(self) -> bool:
        """Whether a cap by quantile needs values, and not only units, before the plan is full."""
        return self.version >= 4

    @property
    def doubts_silence(self) -> bool:
        """Whether the final look, and any good verdict, wait for a value that has never come."""
        return self.version >= 4

    @property
    def excuses_steady_lag(self) -> bool:
        """Whether a variant that is steadily behind, or silent within the `grace`, only warns."""
        return self.version >= 4

    @property
    def drops_withdrawn(self) -> bool:
        """Whether an experiment can be `futile` while a withdrawn treatment has no verdict."""
        return self.version >= 4

    def ages(self, metric: Metric) -> tuple[int, ...]:
        """When each stage of a window ends. A blind test, like a quantile, waits for whole ones."""
        if self.calendar and not self.blind and not metric.kind.sketched:
            return self.calendar.ages(metric)
        return (metric.window_end,)

    def fraction(self, units: Floats, information: Floats) -> Floats:
        """The information fraction, from the analysed units over all variants and the share of
        its planned information, n₀n₁/(n₀ + n₁), that the comparison has reached."""
        return np.minimum(units / self.sample_size, information / self.least_information)

    def next_look(self, taken: Sequence[float]) -> float | None:
        """The fraction at which a scheduled look is next due; None after the final look.

        A late look stands in for all those that it has passed.
        """
        index = bisect_right(self.looks, taken[-1]) if taken else 0
        return self.looks[index] if index < len(self.looks) else None

    def p_value(self, boundary: AnyBoundary, evidence: float) -> float:
        """The p-value of a comparison's largest `boundary.evidence` so far, adjusted for its
        family: it is at most the registered alpha exactly when the boundary has been reached."""
        p_value = min(1.0, boundary.p_value(evidence) * self.alpha / boundary.alpha)
        above = float(np.nextafter(self.alpha, 1))
        return min(p_value, self.alpha) if evidence >= 0 else max(p_value, above)


def make_rule(design: Design, sample_size: int, tuning: Tuning = TUNING) -> Rule:
    """Divide alpha within each family of comparisons, and give each its boundary."""
    method, alpha, sides = design.method, design.alpha, design.sides
    treatments = len(design.variants) - 1
    roles = [metric.role for metric in design.metrics]

    def family(size: int, level: float = alpha, sides: int = sides) -> AnyBoundary | None:
        return _boundary(design, level / (size * treatments), sides, tuning) if size else None

    primary = _boundary(design, alpha / (roles.count("primary") * treatments), sides, tuning)
    has_mde = any(metric.mde and metric.role == "primary" for metric in design.metrics)
    if isinstance(method, Bayesian):
        # The prior is in the primary metric's unit, so the other families keep the tuned mixture.
        primary = structs.replace(primary, prior_sd=method.prior_sd)
    return Rule(
        version=tuning.version,
        health=tuning.health,
        calendar=tuning.calendar,
        alpha=alpha,
        sample_size=sample_size,
        looks=tuple(method.fractions) if isinstance(method, GroupSequential) else (1.0,),
        continuous=not isinstance(primary, GroupSequentialBoundary),
        blind=isinstance(method, Fixed),
        primary=primary,
        futility=futility_of(primary, design.power, tuning) if has_mde else None,
        secondary=family(roles.count("secondary")),
        segments=family((design.groups - 1) * len(roles)),
        guardrail_worse=family(roles.count("guardrail"), alpha / 2, sides=1),
        guardrail_safe=family("guardrail" in roles, alpha / 2, sides=1),
    )


def _boundary(design: Design, alpha: float, sides: int, tuning: Tuning) -> AnyBoundary:
    match design.method:
        case Anytime():
            return anytime_boundary(alpha, sides, tuning.alpha_shape)
        case GroupSequential() as method:
            spending = Spending(method.spending, method.parameter or 0.0)
            return group_sequential_boundary(alpha, sides, tuple(method.fractions), spending)
        case Fixed():
            return group_sequential_boundary(alpha, sides, (1.0,), Spending("kim_demets", 1.0))
        case _:
            return MixtureBoundary(alpha=alpha, sides=sides, precision=best_precision(alpha, sides))


def futility_of(primary: AnyBoundary, power: float, tuning: Tuning = TUNING) -> AnyBoundary:
    beta = 1 - power
    match primary:
        case AnytimeBoundary():
            return anytime_boundary(beta, 1, tuning.beta_shape)
        case GroupSequentialBoundary():
            return futility_boundary(primary, beta, primary.spending)
        case MixtureBoundary():
            # With no horizon to spend beta over, futile means that the interval excludes the mde.
            return primary
