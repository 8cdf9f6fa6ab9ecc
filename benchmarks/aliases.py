"""Whether a variant that only makes people sign in can win: python -m benchmarks.aliases

People visit a shop for two weeks. Green doubles the chance of signing in, and unless a cell has a
`lift` changes nothing else. Keen people are likelier both to sign in and to buy, so those who sign
in are unlike the rest, and unlike between the variants.

Each day's events and links reach the engine in a random order.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import groupby
from math import sqrt
from random import Random
from statistics import fmean, stdev

from peekproof.design.registration import Registration
from peekproof.engine.engine import Engine
from peekproof.engine.work import new_experiment
from peekproof.health.state import undermined
from peekproof.planning.plan import freeze
from peekproof.timing import DAY, from_micros
from peekproof.units.event import Event
from peekproof.units.links import Alias

START = 20_003 * DAY
DAYS, WINDOW_DAYS = 14, 2
VARIANTS = ["control", "green"]

Step = tuple[float, Event | Alias]
"""What happens, after its time in days."""


@dataclass(frozen=True)
class Shop:
    signs_in: tuple[float, float] = (0.3, 0.6)
    again: str | None = None
    """The variant in which a user is exposed on signing in: "same", or "hashed" afresh."""
    devices: float = 0
    """The share of people who come back on a second device, as a new visitor."""
    known: float = 0
    """The share of people who are first exposed as a user, and come back as a visitor."""
    elsewhere: float = 0
    """The chance that a user also buys where no visitor's id is seen, as in an app."""
    regulars: bool = False
    """Whether only those who would sign in do that, and did before their visit too."""
    outsiders: float = 0
    """The orders of customers who are never exposed, for each person who is."""
    buys: float | None = 0.2
    """With None, the outcome is signing up itself."""
    lift: float = 0
    linked: bool = True
    people: int = 3000

    def run(self, seed: int) -> tuple[set[str], float]:
        """What someone who reads the status every morning is ever told, and the last difference."""
        random, engine, days = Random(seed), _engine(self.people), defaultdict(list)
        for person in range(self.people):
            for time, step in self._person(random, str(person)):
                days[int(time)].append(step)
        told = set()
        for day in range(DAYS + WINDOW_DAYS + 1):
            now, steps = START + (day + 1) * DAY, days[day]
            # Links and events take turns, twice.
            turns = sorted((random.randrange(2), type(s) is Alias, n) for n, s in enumerate(steps))
            for _, turn in groupby(turns, lambda each: each[:2]):
                part = [steps[number] for *_, number in turn]
                random.shuffle(part)
                if type(part[0]) is Event:
                    engine.send(engine.experiment.intake.read(part, now), now)
                elif self.linked:
                    engine.link([alias.link for alias in part], now)
            engine.settle(now, now)
            status = engine.status
            told |= {status.verdict, *(c.check for c in status.health if c.state == "warn")}
            if status.winner and not undermined(status.health):
                told.add("advised")
        result = status.results[0]
        control, green = (
            (arm.observed or arm).mean or 0 for arm in (result.control, result.treatment)
        )
        return told, green - control

    def _person(self, random: Random, user: str) -> Iterator[Step]:
        time, kind, keen = random.random() * DAYS, random.random(), random.random()
        if kind < self.known:
            yield _exposure(user, random.randrange(2), time)
        else:
            yield from self._visit(random, user, f"{user}-laptop", time, keen)
        if kind < self.known + self.devices:
            yield from self._visit(random, user, f"{user}-phone", time + random.random(), keen)
        if not self.regulars or keen > 1 - max(self.signs_in):
            for side in (1, -1)[: 1 + self.regulars]:
                if random.random() < self.elsewhere:
                    yield _order(user, time + side * random.random())
        if self.outsiders and random.random() < self.outsiders:
            yield _order(f"{user}-outsider", time)

    def _visit(
        self, random: Random, user: str, visitor: str, time: float, keen: float
    ) -> Iterator[Step]:
        variant, buyer = random.randrange(2), visitor
        yield _exposure(visitor, variant, time)
        if keen > 1 - self.signs_in[variant]:
            yield time + 0.01, Alias(buyer := user, visitor)
            if self.again:
                shown = variant if self.again == "same" else random.randrange(2)
                yield _exposure(user, shown, time + 0.02)
        chance = buyer == user if self.buys is None else 2 * keen * self.buys
        if random.random() < chance * (1 + self.lift * variant):
            yield _order(buyer, time + 0.03 + random.random() / 2)


def _exposure(unit: str, variant: int, time: float) -> Step:
    return time, Event(unit, VARIANTS[variant], time=from_micros(START + int(time * DAY)))


def _order(unit: str, time: float) -> Step:
    return time, Event(unit, None, {"bought": 1}, from_micros(START + int(time * DAY)))


def _engine(people: int) -> Engine:
    metric = {"key": "bought", "type": "binary", "window": f"P{WINDOW_DAYS}D"}
    plan = {"key": "shop", "variants": VARIANTS, "sample_size": people - 100, "metrics": [metric]}
    return Engine(new_experiment(*freeze(Registration.model_validate(plan)), START), history=False)


CELLS = {
    "one device": Shop(),
    "same variant again": Shop(again="same"),
    "hashed again": Shop(again="hashed"),
    "two devices": Shop(devices=0.2),
    "two devices, like sign-ins": Shop(signs_in=(0.6, 0.6), devices=0.3),
    "user, then visitor": Shop(known=0.1),
    "buys elsewhere": Shop(elsewhere=0.05),
    "regulars buy elsewhere": Shop((0.05, 0.1), elsewhere=0.4, regulars=True, buys=0.02),
    "most buy unseen, and never had": Shop((0.1, 0.2), elsewhere=0.2, buys=0.02),
    "true gain": Shop(again="same", lift=0.25),
    "true gain, outsiders": Shop(lift=0.25, outsiders=0.5),
    "true gain, outsiders, like sign-ins": Shop((0.6, 0.6), lift=0.25, outsiders=0.5),
    "true gain, outsiders, signing up": Shop((0.5, 0.56), buys=None, outsiders=0.5),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--people", type=int, default=Shop.people)
    parser.add_argument("cells", nargs="*", default=["*"], help="Patterns of the cells' names.")
    parser.add_argument("--unlinked", action="store_true", help="Send no aliases.")
    arguments = parser.parse_args()
    for name, cell in CELLS.items():
        if any(fnmatchcase(name, pattern) for pattern in arguments.cells):
            shop = replace(cell, linked=not arguments.unlinked, people=arguments.people)
            tally = Counter[str]()
            tellings, differences = zip(*map(shop.run, range(arguments.runs)), strict=True)
            for told in tellings:
                tally.update(told)
            error = stdev(differences) / sqrt(arguments.runs)
            print(f"{name}: difference {fmean(differences):+.4f} ± {error:.4f}", end=" ")
            shown = ("better", "advised", "worse", "invalid", "aliases")
            print(*(f"{n} {tally[n] / arguments.runs:.3f}" for n in shown), flush=True)


if __name__ == "__main__":
    main()
