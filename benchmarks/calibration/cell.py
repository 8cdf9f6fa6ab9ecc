"""A cell: one design and one kind of data, simulated many times and held to its promises."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from typing import Any
from zlib import crc32

import numpy as np

from benchmarks.calibration.trials import Measures, Setup, Trial
from peekproof.design.alarm import ALARM_ALPHA
from peekproof.design.registration import Registration
from peekproof.planning.plan import freeze

EXPERIMENTS = 10_000
POWER_TOLERANCE = 0.02
CAUGHT = 0.95


@dataclass(frozen=True)
class Cell:
    name: str
    design: dict[str, Any]
    trial: Trial
    planned: bool = False
    """Whether its power must match the planner's."""
    at_least: bool = False
    """Whether the planner cannot know the data's shape, and so promises only a floor."""
    share: float = 1.0
    """Its share of the usual number of experiments."""
    rival: Callable[[Setup], Setup] | None = None
    """Swaps in a stopping rule that Peekproof does not offer."""

    def simulate(self, experiments: int = EXPERIMENTS) -> Measures:
        """The mean of each measure. The seed comes from the cell's name."""
        registration = {"key": "simulated", "variants": ["control", "treatment"], **self.design}
        setup = Setup(*freeze(Registration.model_validate(registration)))
        setup = self.rival(setup) if self.rival else setup
        count, rng = (
            round(experiments * self.share),
            np.random.default_rng(crc32(self.name.encode())),
        )
        totals: Counter[str] = Counter()
        for _ in range(count):
            totals.update({name: float(x) for name, x in self.trial(setup, rng).items()})
        measures = {name: total / count for name, total in totals.items()}
        measures |= {"experiments": count, "plan": setup.rule.sample_size}
        if self.planned:
            measures |= {
                "planned": measures.get("planned", setup.plan.power or 0),
                "fixed": setup.plan.fixed_sample_size or 0,
            }
        return measures

    def faults(self, measures: Measures, errors: float = 2) -> list[str]:
        """The promises that it broke by more than so many Monte Carlo errors."""
        if self.name.startswith("limit/"):
            return []

        def error(chance: float) -> float:
            return errors * sqrt(chance * (1 - chance) / measures["experiments"])

        levels = {"false": self.design.get("alpha", 0.05), "invalid": 0.01, "doubted": 0.01}
        levels |= {"alarm": ALARM_ALPHA} if self.name.startswith("alarm/healthy") else {}
        levels |= {name: float(name[3:]) for name in measures if name.startswith("p<=")}
        faults = [
            f"{name} is over {level + error(level):.4f}"
            for name, level in levels.items()
            if measures.get(name, 0) > level + error(level)
        ]
        if self.planned:
            planned = measures["planned"]
            short = planned - measures["power"]
            if (short if self.at_least else abs(short)) > max(POWER_TOLERANCE, error(planned)):
                faults.append("the power is not the planner's")
        if measures.get("caught", 1) < CAUGHT - error(CAUGHT):
            faults.append("the fault was missed too often")
        if (
            self.name == "forecast/portfolio"
            and not 0.9 < measures["forecast"] / measures["truth"] < 1.1
        ):
            faults.append("the forecasts do not add up to within a tenth of the truth")
        if measures.get("finished", 1) < 0.99:
            faults.append("the final look was seldom reached")
        return faults
