"""A command that sends an experiment its first data."""

import json
import shlex
from datetime import UTC, datetime
from typing import Any

from peekproof.design.registration import Registration
from peekproof.units.totals import one_unit


def snippet(registration: Registration, origin: str) -> str:
    url = f"{origin}/v1/experiments/{registration.key}/{registration.source}"
    items = [_totals(registration)] if registration.source == "totals" else _events(registration)
    lines = [json.dumps(item, ensure_ascii=False) for item in items]
    body = lines[0] if len(lines) == 1 else "[" + ",\n       ".join(lines) + "]"
    return " \\\n  ".join(
        [
            f"curl {shlex.quote(url)}",
            '-H "Authorization: Bearer $PEEKPROOF_KEY"',
            "-H 'Content-Type: application/json'",
            f"-d {shlex.quote(body)}",
        ]
    )


def _totals(registration: Registration) -> dict[str, Any]:
    # One unit, because totals can never fall: a pasted example must not block the real ones.
    return {
        "totals": {
            metric.key: dict.fromkeys(registration.variants, one_unit(registration, metric))
            for metric in registration.metrics
        }
    }


def _events(registration: Registration) -> list[dict[str, Any]]:
    values = {name: 1 for m in registration.metrics for name in (*m.outcomes, *m.covariates)}
    event: dict[str, Any] = {"unit": "user-1", "variant": None, "values": values}
    if registration.windowed:
        event |= {"time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", "id": "order-1"}
    if registration.segments:
        event["segments"] = {name: levels[0] for name, levels in registration.segments.items()}
    variants = registration.variants if registration.paired else registration.variants[-1:]
    return [event | {"variant": variant} for variant in variants]
