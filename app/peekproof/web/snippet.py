"""Commands that pages show, written so that they work as they are pasted."""

import json
import shlex
import shutil
import sys
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from peekproof.design.registration import Registration
from peekproof.settings import Settings
from peekproof.units.totals import one_unit


@cache
def program() -> str:
    """After `make run`, the command is in an environment that is not on the PATH."""
    folder = Path(sys.executable).parent
    own = None if shutil.which("peekproof") else shutil.which("peekproof", path=folder)
    return shlex.quote(own or "peekproof")


def key_in_a_shell(settings: Settings, *, admin: bool, local: bool) -> str:
    """Unless `PEEKPROOF_KEY` is set, an admin's command takes the key that commands would."""
    if not admin:
        return "${PEEKPROOF_KEY:?set it to an ingest key}"
    if local and not settings.admin_key:
        return f"${{PEEKPROOF_KEY:-$(cat {shlex.quote(str(settings.key_file.resolve()))})}}"
    return "${PEEKPROOF_KEY:-${PEEKPROOF_ADMIN_KEY:?or set PEEKPROOF_KEY to an ingest key}}"


def snippet(registration: Registration, origin: str, key: str) -> str:
    """Sends the experiment its first data."""
    url = f"{origin}/v1/experiments/{registration.key}/{registration.source}"
    items = [_totals(registration)] if registration.source == "totals" else _events(registration)
    lines = [json.dumps(item, ensure_ascii=False) for item in items]
    body = lines[0] if len(lines) == 1 else "[" + ",\n       ".join(lines) + "]"
    return " \\\n  ".join(
        [
            f"curl {shlex.quote(url)}",
            f'-H "Authorization: Bearer {key}"',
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
    values = {name: 1 for m in registration.metrics for name in (*m.inputs, *m.covariates)}
    event: dict[str, Any] = {"unit": "user-1", "variant": None, "values": values}
    if registration.windowed:
        event |= {"time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", "id": "order-1"}
    if registration.segments:
        event["segments"] = {name: levels[0] for name, levels in registration.segments.items()}
    variants = registration.variants if registration.paired else registration.variants[-1:]
    return [event | {"variant": variant} for variant in variants]
