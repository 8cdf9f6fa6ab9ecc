"""Stores this release's service part-way, what it shows then and at the end, and its exports."""

import json
import lzma
from importlib.metadata import version
from pathlib import Path

from tests.released.company import LAST_DAY, STORED_DAY, exports, live, service_on, set_up, shown
from tests.released.opening import contents
from tests.scratch import scratch_database

stem = Path(__file__).with_name(version("peekproof"))
with scratch_database() as database:
    url = str(database.url)
    with service_on(0, url) as api:
        expected = {"key": set_up(api)}
    with service_on(STORED_DAY, url) as api:
        live(api, 0, STORED_DAY)
        expected["stored"] = shown(api)
    Path(f"{stem}.db.xz").write_bytes(lzma.compress(contents(database)))
    with service_on(LAST_DAY, url) as api:
        live(api, STORED_DAY, LAST_DAY)
        expected |= {"finished": shown(api), "exports": exports(api)}
Path(f"{stem}.json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))
