"""Stores this release's database part-way, what it shows then and at the end, and its exports."""

import json
import lzma
from importlib.metadata import version
from pathlib import Path

from peekproof.audit.export import export
from peekproof.design.registration import Registration
from peekproof.planning.plan import freeze
from peekproof.service.reader import Reader
from peekproof.service.recorder import Recorder
from tests.released.busy import BODIES, LATER_DAYS, START, STORED_DAYS, live, shown
from tests.released.opening import contents
from tests.scratch import scratch_database

with scratch_database() as database:
    recorder, reader = Recorder(database, lambda: START), Reader(database)
    requests = [Registration.model_validate(body) for body in BODIES.values()]
    experiments = [recorder.register(*freeze(r), r.fingerprint) for r in requests]
    for experiment in experiments:
        live(recorder, experiment, STORED_DAYS)

    stem = Path(__file__).with_name(version("peekproof"))
    Path(f"{stem}.db.xz").write_bytes(lzma.compress(contents(database)))

    expected = {"stored": {e.key: shown(reader, e) for e in experiments}}
    for experiment in experiments:
        live(recorder, experiment, LATER_DAYS)
    expected["finished"] = {e.key: shown(reader, e) for e in experiments}
    expected["exports"] = {
        e.key: b"".join(export(database, reader, e)).decode() for e in reader.unarchived()
    }
    Path(f"{stem}.json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))
