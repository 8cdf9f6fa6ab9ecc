"""What became of a request's events."""

from msgspec import Struct

from peekproof.errors import MAX_FAULTS, Fault
from peekproof.units.intake import Batch
from peekproof.units.ledger import OVERFLOW
from peekproof.units.records import Fate

_FATES = tuple(Fate)


class Receipt(Struct, frozen=True):
    """What became of the events. The five counts add up to the number sent."""

    accepted: int
    duplicates: int
    conflicts: int
    after_stop: int
    rejected: int
    errors: list[Fault]
    warnings: list[str]


def in_order(batch: Batch, fates: list[Fate]) -> tuple[list[Fate], list[Fault]]:
    """A fate for every event sent, invalid ones too, and a fault for each that was rejected."""
    if not batch.faults and Fate.REJECTED not in fates:
        return fates, []
    invalid, valid = {fault["index"]: fault for fault in batch.faults}, iter(fates)
    ordered = [
        Fate.REJECTED if at in invalid else next(valid) for at in range(len(fates) + len(invalid))
    ]
    rejected = (at for at, fate in enumerate(ordered) if fate is Fate.REJECTED)
    return ordered, [invalid.get(at) or Fault(index=at, detail=OVERFLOW) for at in rejected]


def receipt_of(fates: list[Fate], faults: list[Fault], warnings: list[str]) -> Receipt:
    after_stop, duplicates, accepted, conflicts, rejected = map(bytes(fates).count, _FATES)
    if conflicts:
        warnings = [
            *warnings,
            "Some events contradict earlier ones, and a unit's first variant and value stand. "
            "To add values up, register the metric with a window and give each value its own id. "
            "To average samples in a paired design, send a unit's in one request.",
        ]
    return Receipt(
        accepted, duplicates, conflicts, after_stop, rejected, faults[:MAX_FAULTS], warnings
    )
