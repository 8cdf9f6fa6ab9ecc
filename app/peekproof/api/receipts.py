"""The reply to a request whose items are taken or refused one by one."""

import msgspec
from fastapi import Response

from peekproof.api.problems import problem
from peekproof.api.routing import json_reply
from peekproof.service.fan_out import SharedReceipt
from peekproof.units.links import AliasReceipt
from peekproof.units.receipts import Receipt


def receipt_reply(receipt: Receipt | AliasReceipt, refused: str = "Events rejected") -> Response:
    """422 if any was refused. It then carries the counts too."""
    if not receipt.rejected:
        return json_reply(receipt)
    counts = msgspec.structs.asdict(receipt)
    others = any(map(counts.get, ("accepted", "duplicates", "conflicts")))
    rest = "the rest were taken" if others else "none was taken"
    if isinstance(receipt, SharedReceipt):
        # What one experiment rejects, another may take.
        rest = "each experiment took all that is valid for it"
    detail = f"{refused}: {receipt.rejected:,}; {rest}. {receipt.errors[0]['detail']}"
    return problem(422, detail, **counts)
