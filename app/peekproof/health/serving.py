"""What assignment could not do. Neither depends on the variant, so both only warn."""

from collections.abc import Iterator

from peekproof.health.state import Check
from peekproof.timing import from_micros
from peekproof.units.records import Head


def serving_checks(head: Head) -> Iterator[Check]:
    losses = []
    if head.lost_exposures:
        losses.append(
            f"Exposures that were served but could not be stored: {head.lost_exposures:,}."
        )
    if head.crashes:
        losses.append(
            f"Processes that assigned and then fell silent, as in a crash: {head.crashes:,}, the "
            f"latest after {from_micros(head.crashed_after):%Y-%m-%d %H:%M:%S} UTC. Any exposure "
            "that one still held as `pending` is lost: none, if the database was keeping up."
        )
    if losses:
        losses.append("Those units count only from their next assignment, if they have one.")
        yield Check(check="lost_exposures", state="warn", detail=" ".join(losses))
    if head.missing_attributes:
        detail = (
            f"Assignments that lacked an attribute of the audience: {head.missing_attributes:,}. "
            "Those units were left out. Send the `attributes` with every assignment."
        )
        yield Check(check="missing_attributes", state="warn", detail=detail)
