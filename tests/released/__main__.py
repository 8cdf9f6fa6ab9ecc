"""Stores a database of running experiments, with the verdicts that they go on to reach."""

import gzip
import json
from importlib.metadata import version
from pathlib import Path

from peekproof.audit.export import export
from peekproof.design.registration import Registration
from peekproof.planning.plan import freeze
from peekproof.service.reader import Reader
from peekproof.service.recorder import Recorder
from peekproof.units.commands import Settle
from tests.released import FIRST_PART, PLANS, SIZE, START, VARIANTS, feed, finish, outcome
from tests.released.opening import contents
from tests.scratch import scratch_database

_COMMON = {"variants": VARIANTS, "sample_size": SIZE, "min_duration": "none"}

with scratch_database() as database:
    recorder, reader = Recorder(database, lambda: START), Reader(database)
    experiments = [
        recorder.register(*freeze(Registration(key=key, **_COMMON, **plan)))
        for key, plan in PLANS.items()
    ]
    # A snapshot and a backlog after it, so that both forms are stored.
    for experiment in experiments:
        feed(recorder, experiment, range(60))
        recorder.apply(experiment, Settle(START))
        feed(recorder, experiment, FIRST_PART)

    stem = Path(__file__).with_name(version("peekproof"))
    Path(f"{stem}.db.gz").write_bytes(gzip.compress(contents(database), mtime=0))

    expected = {"stored": {e.key: outcome(reader.view(e).status) for e in experiments}}
    finish(recorder, experiments)
    expected["finished"] = {e.key: outcome(reader.view(e).status) for e in experiments}
    Path(f"{stem}.json").write_text(json.dumps(expected, indent=1) + "\n")
    log = b"".join(export(database, reader, reader.experiment("windowed")))
    Path(f"{stem}.log.gz").write_bytes(gzip.compress(log, mtime=0))
