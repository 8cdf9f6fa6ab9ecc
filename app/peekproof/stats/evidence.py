"""What every estimator offers the monitor: a z for any effect, and the effect for any z."""

from abc import ABC, abstractmethod
from math import inf

from peekproof.stats.arrays import Bools, Floats


class Evidence(ABC):
    """A treatment against the control, at each of several looks.

    Where `ready`, `z` is close to standard normal at the true effect, and falls as the effect
    tested rises. `difference_at` and `lift_at` invert it, so intervals and tests cannot disagree.
    """

    ready: Bools
    removed: Floats | None = None
    """The share of the difference's variance that covariates removed, if there are any."""
    unbalanced: Bools | None = None
    """Where covariates are set aside because they differ between the arms."""

    @property
    @abstractmethod
    def means(self) -> tuple[Floats, Floats]:
        """The control's and the treatment's estimates; NaN where there is none."""

    @property
    @abstractmethod
    def variances(self) -> tuple[Floats, Floats]:
        """The variance of one unit in each arm."""

    @property
    @abstractmethod
    def se(self) -> Floats:
        """The standard error of the difference."""

    @property
    def difference(self) -> Floats:
        control, treatment = self.means
        return treatment - control

    def dominance(self, look: int) -> float:
        """Near 1 if a single unit gives almost all of the variance; 0 where none can."""
        return 0.0

    def rests_on(self, look: int) -> float:
        """In effect how many units give an arm both its total and its variance, at the fewest."""
        return inf

    @property
    def as_seen(self) -> "Evidence":
        """Without any allowance for a failure that the sample has not met."""
        return self

    def growth_for(self, look: int, size: float, z: float) -> float:
        """How many times the units a true difference of that `size` needs to give `z`."""
        return float((z * self.se[look] / size) ** 2)

    @abstractmethod
    def z(self, difference: float = 0.0) -> Floats:
        """The evidence that treatment minus control exceeds `difference`."""

    @abstractmethod
    def z_lift(self, lift: float) -> Floats:
        """The evidence that the difference over the control's absolute mean exceeds `lift`."""

    @abstractmethod
    def difference_at(self, look: int, z: float) -> float:
        """The difference whose test gives `z`: a lower bound if that is positive, else an upper."""

    @abstractmethod
    def lift_at(self, look: int, z: float) -> float:
        """The same for the lift; NaN while the control's mean could be zero."""

    @abstractmethod
    def lacking(self, look: int) -> str:
        """What a look that is not `ready` is waiting for."""
