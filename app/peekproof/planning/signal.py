"""The z that a metric is expected to show, from its planning figures."""

from dataclasses import dataclass
from math import inf, isfinite, sqrt

import numpy as np

from peekproof.design.fields import MAX_MAGNITUDE
from peekproof.design.metric import Metric
from peekproof.design.registration import Design
from peekproof.errors import InvalidInputError
from peekproof.stats.arrays import Floats
from peekproof.stats.evidence import Evidence
from peekproof.stats.means import ArmSums, compare, with_unshared_tail
from peekproof.stats.quantiles import expected_z, lognormal_quantile_sd
from peekproof.stats.rates import PairedRates, Rates
from peekproof.stats.sample_size import two_means, two_rates
from peekproof.stats.studentized import Studentized
from peekproof.stats.worst_case import high_score, worst_case_z

# Past this z nothing about a plan changes, and the integration would lose its precision.
_CERTAIN = 1e6
# On normal data, guarding a mean against skew costs as much as this many times less freedom.
_INDEPENDENT_COST, _PAIRED_COST = 1.35, 2.2
# A bounded score's z is taken to have at least this standard deviation.
_LEAST_SD = 0.8
# A quantile's z is the least point of a parabola plus a random walk, so it falls short by the cube
# root of 1 / (n q (1 - q)), times this. Measured: about 0.75 at one look, and 0.4 over many.
_RAGGEDNESS, _USUAL_Z = 0.55, 3
# A skewed amount's skewness over its coefficient of variation. A fixed price has 1, and log-normal
# orders with a σ of 1 or 1.2 have 2.7 or 4.2, of which a sample shows less.
_SKEWNESS = 3.0
# A mean that is to rise by more times its baseline than this is taken to be a signed one near 0.
_LARGEST_RISE = 10


def missing(metric: Metric) -> list[str]:
    """The planning figures that a metric lacks, but for its `mde`."""
    effect = metric.mde or metric.margin
    needed = ["baseline"] if metric.is_binary or (effect and effect.relative) else []
    if not (metric.is_binary or metric.quantile_sd):
        needed = ["baseline", "sd"] if metric.kind.sketched else [*needed, "sd"]
    return [name for name in needed if getattr(metric, name) is None]


def _looks_skewed(metric: Metric, design: Design) -> bool:
    """Like revenue: mostly near zero, and never below."""
    baseline, sd, effect = metric.baseline or 0, metric.sd or 0, metric.mde or metric.margin
    if not sd > 2 * baseline > 0 or -inf < metric.limits[0] < 0:
        return False
    if metric.limits[0] >= 0:
        return True
    rises = (metric.sign > 0) != bool(metric.margin)
    room = baseline * (_LARGEST_RISE if rises else 1)
    if effect:
        return (effect.absolute or 0) <= room
    return _USUAL_Z * sd <= room * sqrt((design.sample_size or 0) * min(design.shares))


@dataclass(frozen=True)
class Signal:
    """One mean's comparison of the control with the smallest treatment.

    Gains are in the metric's unit and positive whatever its direction. `units` is the sample.
    """

    metric: Metric
    shares: tuple[float, float]

    @staticmethod
    def of(metric: Metric, design: Design) -> "Signal":
        control, *treatments = design.shares
        if design.paired:
            scores = _BoundedSignal if _reach(metric) else _PairedSignal
            signal: Signal = (_PairedRateSignal if metric.is_rate else scores)(metric, (1.0, 1.0))
        else:
            means = _SkewedSignal if _looks_skewed(metric, design) else Signal
            amounts = _QuantileSignal if metric.kind.sketched else means
            signal = (_RateSignal if metric.is_rate else amounts)(
                metric, (control, min(treatments))
            )
        effect = metric.mde or metric.margin
        if 0 < abs(metric.baseline or 0) < 1 / MAX_MAGNITUDE:
            raise InvalidInputError(f"{metric.key!r}: its `baseline` is too near 0 to plan with.")
        if effect and effect.relative and not metric.baseline:
            raise InvalidInputError(
                f"{metric.key!r}: nothing is relative to a `baseline` of 0. Give an absolute size."
            )
        if metric.mde and signal.size > signal.room:
            raise InvalidInputError(
                f"{metric.key!r}: its `mde` takes the `baseline` of {metric.baseline:g} outside "
                "0 to 1. Write 5% as 0.05, and check `direction`."
            )
        return signal

    @property
    def size(self) -> float:
        """Its `mde` or `margin`; 0 if it has none."""
        effect = self.metric.mde or self.metric.margin
        if effect is None:
            return 0.0
        return effect.absolute or (effect.relative or 0) * abs(self._baseline)

    @property
    def room(self) -> float:
        """The largest gain that is possible."""
        if not self.metric.is_binary:
            return inf
        return 1 - self._baseline if self.metric.sign > 0 else self._baseline

    @property
    def skewed(self) -> bool:
        """Whether it is planned as revenue is."""
        return isinstance(self, _SkewedSignal)

    def se(self, units: float, gain: float = 0.0) -> float:
        """The standard error of the difference."""
        return self._se(units, self._sd(0), self._sd(gain))

    def drift(self, units: float, gains: Floats, critical: float, margin: bool = False) -> Floats:
        """At each true gain, the z of there being a gain, or of the harm being within `margin`.

        A real z is not quite of variance 1. This is the mean of one that is, and that passes
        `critical` as often.
        """
        z = self._z(units, gains, -1 if margin else 0) * self._efficiency(units, critical)
        return np.asarray(np.clip(z, -_CERTAIN, _CERTAIN))

    def shortfall(self, units: float, gain: float, critical: float) -> float:
        """At a true gain, the z of falling short of the `mde`."""
        z = float(self._z(units, np.array([gain]), 1)[0]) * self._efficiency(units, critical)
        return -min(max(z, -_CERTAIN), _CERTAIN)

    def jump(self, units: float) -> float:
        """About how far one unit that matters moves the final z."""
        rate = self._baseline
        telling = min(1, 2 * min(rate, 1 - rate)) if self.metric.is_binary else 1
        return 1 / sqrt(max(units * sum(self.shares) * telling, 1))

    def textbook_size(self, alpha: float, sides: int, power: float) -> float | None:
        """The sample of the usual one-look test at its `mde`; None if that test does not apply."""
        if self._left < 1 or (self.metric.is_binary and not self.metric.is_rate):
            return None
        both = sum(self.shares)
        return two_means(self.size / self._sd(0), self.shares[1] / both, alpha, sides, power) / both

    @property
    def _baseline(self) -> float:
        return self.metric.baseline or 0.0

    @property
    def _left(self) -> float:
        """The share of the variance that its covariates are planned to leave."""
        r = (self.metric.correlation or 0.0) if self.metric.adjusters.columns else 0.0
        return 1 - r * r

    def _sd(self, gain: float) -> float:
        mean = self._baseline + self.metric.sign * gain
        if self.metric.sd is None:
            return sqrt(max(mean * (1 - mean), 1e-200))
        return self.metric.sd * (max(mean / self._baseline, 1) if self._grows else 1)

    @property
    def _grows(self) -> bool:
        """Whether its spread rises in step with its mean, as a ratio's does with its numerators."""
        return self.metric.type == "ratio" and self._baseline > 0

    def _se(self, units: float, control: float, treatment: float) -> float:
        variance = control**2 / self.shares[0] + treatment**2 / self.shares[1]
        return sqrt(variance * self._left / units)

    def _tested(self, side: int) -> tuple[float, float]:
        """No effect (0), or its size as a gain (1) or a loss (-1): as a difference, and a lift."""
        effect, sign = self.metric.mde or self.metric.margin, side * self.metric.sign
        return sign * self.size, sign * ((effect and effect.relative) or 0.0)

    def _z(self, units: float, gains: Floats, side: int) -> Floats:
        control = self._sd(0) * abs(1 + self._tested(side)[1] * np.sign(self._baseline))
        se = [self._se(units, control, self._sd(gain)) for gain in gains.tolist()]
        return np.asarray((gains - side * self.size) / se)

    def _efficiency(self, units: float, critical: float) -> float:
        """The share of a mean's drift that is left once its variance and skew are estimated."""
        freedom, unbalanced = self._freedom(*(max(units * share, 2) for share in self.shares))
        return sqrt((1 - unbalanced) / (1 + min(critical, 1e3) ** 2 / (2 * freedom)))

    def _freedom(self, n0: float, n1: float) -> tuple[float, float]:
        """The degrees of freedom, and the share of the units that is lost to uneven arms."""
        welch = (1 / n0 + 1 / n1) ** 2 / (1 / (n0**2 * (n0 - 1)) + 1 / (n1**2 * (n1 - 1)))
        return welch / _INDEPENDENT_COST, 1 / (n0 + n1)


class _SkewedSignal(Signal):
    """Reads the monitor's own statistic, corrected for skew, at the moments that are expected."""

    @property
    def _grows(self) -> bool:
        """Buyers may spend more, which is harder to find than more buyers."""
        return True

    @np.errstate(all="ignore")
    def _z(self, units: float, gains: Floats, side: int) -> Floats:
        control, treatment = (
            self._arm(max(units * share, 2), own)
            for share, own in zip(self.shares, (0 * gains, gains), strict=True)
        )
        evidence = Studentized(with_unshared_tail(compare(control, treatment, 0.0)), 0)
        difference, lift = self._tested(side)
        z = evidence.z_lift(lift) if lift else evidence.z(difference / self._baseline)
        return self.metric.sign * z

    def _arm(self, n: float, gains: Floats) -> ArmSums:
        """In units of the baseline."""
        sd = np.array([self._sd(gain) for gain in gains.tolist()]) / self._baseline
        skewness, count = _SKEWNESS * self._sd(0) / self._baseline, np.full(len(gains), n)
        sd *= sqrt(self._left)
        mean = 1 + self.metric.sign * gains / self._baseline
        return ArmSums(count, mean, (n - 1) * sd**2, n * skewness * sd**3, count)

    def _efficiency(self, units: float, critical: float) -> float:
        return 1.0


class _QuantileSignal(Signal):
    """A relative gain scales all values, and an absolute one shifts them."""

    def textbook_size(self, alpha: float, sides: int, power: float) -> float | None:
        return None

    def _sd(self, gain: float) -> float:
        metric, effect = self.metric, self.metric.mde or self.metric.margin
        assert metric.quantile
        sd = metric.quantile_sd or lognormal_quantile_sd(
            metric.quantile, self._baseline, metric.sd or 0
        )
        scales = effect and effect.relative
        return sd * (abs(1 + metric.sign * gain / self._baseline) if scales else 1)

    def _z(self, units: float, gains: Floats, side: int) -> Floats:
        sign, (n0, n1) = self.metric.sign, (units * share for share in self.shares)
        assert self.metric.quantile
        rise = sign * self._standard_errors(units, gains, side)
        return sign * expected_z(self.metric.quantile, n0, n1, rise)

    def _standard_errors(self, units: float, gains: Floats, side: int) -> Floats:
        """The test goes by ranks, so it sees a scaling as a shift of the logarithms."""
        sign, baseline, (_, lift) = self.metric.sign, self._baseline, self._tested(1)
        if not (lift and baseline > 0):
            return super()._z(units, gains, side)
        true, tested = np.maximum(1 + sign * gains / baseline, 1e-9), max(1 + side * lift, 1e-9)
        return np.asarray(sign * np.log(true / tested) * baseline / self.se(units))

    def _efficiency(self, units: float, critical: float) -> float:
        share = self.metric.quantile
        assert share
        loss = _RAGGEDNESS / (units * sum(self.shares) * share * (1 - share)) ** (1 / 3)
        return float(_USUAL_Z / (_USUAL_Z + loss))


class _PairedSignal(Signal):
    def textbook_size(self, alpha: float, sides: int, power: float) -> float | None:
        return None

    @property
    def _grows(self) -> bool:
        mde, sd = self.metric.mde, self.metric.sd or 0
        return bool(mde and mde.relative and sd > 2 * self._baseline > 0)

    def _se(self, units: float, control: float, treatment: float) -> float:
        r = self.metric.correlation or 0.0
        return sqrt((control**2 + treatment**2 - 2 * r * control * treatment) / units)

    def _freedom(self, n0: float, n1: float) -> tuple[float, float]:
        return (n0 - 1) / _PAIRED_COST, 0.0


def _reach(metric: Metric, gain: float = 0.0) -> float:
    """How far the worst-case pair of scores is expected to differ; 0 if there will be none."""
    (low, high), baseline, sd = metric.score_range, metric.baseline, metric.sd or 0.0
    inside = baseline is None or low <= baseline <= high
    if isfinite(sum(metric.limits)) or (inside and sd <= (high - low) / 2):
        return high - low
    if metric.may_fall_to_zero and baseline and baseline > 0:
        return high_score(baseline + gain, sd)
    return 0.0


class _BoundedSignal(_PairedSignal):
    """Scores within a range, which are tested with one worst-case pair added."""

    def drift(self, units: float, gains: Floats, critical: float, margin: bool = False) -> Floats:
        z = self._z(units, gains, -1 if margin else 0)
        # The added pair is no matter of chance, so z varies less than a normal one.
        spread = units * self.se(1.0) ** 2
        sd = max(sqrt(spread / (spread + _reach(self.metric, self.size) ** 2)), _LEAST_SD)
        return np.asarray(
            np.clip(z + np.maximum(z - critical, 0) * (1 / sd - 1), -_CERTAIN, _CERTAIN)
        )

    def _z(self, units: float, gains: Floats, side: int) -> Floats:
        mean, reach = gains - side * self.size, _reach(self.metric, self.size * (side >= 0))
        sd = self.se(1.0, self.size * (side >= 0))
        return worst_case_z(units * mean, units * (sd * sd + mean * mean), reach)

    def _efficiency(self, units: float, critical: float) -> float:
        return 1.0


class _RateSignal(Signal):
    """Reads the monitor's own statistic at the four counts that are expected."""

    def drift(self, units: float, gains: Floats, critical: float, margin: bool = False) -> Floats:
        # Each count varies as a Poisson one, less what a fixed total takes away.
        counts = self._counts(units, gains)
        reach = np.minimum(np.sqrt(counts), counts) / 2
        moves = np.vstack([np.zeros(4), np.eye(4), -np.eye(4)]).T[:, :, None]
        z = self._z_of(counts[:, None] + moves * reach[:, None], -1 if margin else 0)
        slopes = (z[1:5] - z[5:]) / np.maximum(2 * reach, 1e-100)
        variance = (slopes**2 * counts).sum(axis=0) - z[0] ** 2 * self._left / (4 * units)
        bias = ((z[1:5] + z[5:]) / 2 - z[0]).sum(axis=0) * 4
        # With an empty cell the expansion fails, and with huge ones it is all rounding error.
        plain = (counts.min(axis=0) < 1) | (counts.min(axis=0) > 1e7)
        mean = critical + (z[0] + bias - critical) / np.sqrt(np.clip(variance, 0.5, 2))
        return np.asarray(np.where(plain, z[0], mean))

    def shortfall(self, units: float, gain: float, critical: float) -> float:
        return -float(self._z_of(self._counts(units, np.array([gain])), 1)[0])

    def textbook_size(self, alpha: float, sides: int, power: float) -> float | None:
        both, treatment = sum(self.shares), self._baseline + self.metric.sign * self.size
        if treatment == self._baseline:
            return inf
        if self._left < 1:
            return None
        return (
            two_rates(self._baseline, treatment, self.shares[1] / both, alpha, sides, power) / both
        )

    def _counts(self, units: float, gains: Floats) -> Floats:
        """The counts (rows) at each gain (columns)."""
        p1 = np.clip(self._baseline + self.metric.sign * gains, 0, 1)
        return units / self._left * np.array(self._chances(np.full_like(p1, self._baseline), p1))

    def _chances(self, p0: Floats, p1: Floats) -> list[Floats]:
        w0, w1 = self.shares
        return [w0 * (1 - p0), w0 * p0, w1 * (1 - p1), w1 * p1]

    def _evidence(self, a: Floats, b: Floats, c: Floats, d: Floats) -> Evidence:
        return Rates(a + b, b, c + d, d)

    def _z_of(self, counts: Floats, side: int) -> Floats:
        rates, (difference, lift) = self._evidence(*counts), self._tested(side)
        return self.metric.sign * (rates.z_lift(lift) if lift else rates.z(difference))


class _PairedRateSignal(_PairedSignal, _RateSignal):
    def _chances(self, p0: Floats, p1: Floats) -> list[Floats]:
        both = p0 * p1 + (self.metric.correlation or 0.0) * np.sqrt(p0 * (1 - p0) * p1 * (1 - p1))
        both = np.minimum(both, np.minimum(p0, p1))
        return [abs(1 - p0 - p1 + both), both, p0 - both, p1 - both]

    def _evidence(self, a: Floats, b: Floats, c: Floats, d: Floats) -> Evidence:
        return PairedRates(a + b + c + d, b, c, d)
