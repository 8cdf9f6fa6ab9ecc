"""Whether faults, or an upgrade that is killed, lose or double anything."""

import time
from pathlib import Path

from benchmarks.faults import faults, trial
from benchmarks.mix.company import BATCH, Company
from benchmarks.speed.servers import server_of

_GOAL = "nothing lost or doubled"
_POSTGRESQL = {
    faults.kill_at_commit: 1,
    faults.cut_before_commit: 10,
    faults.cut_after_commit: 10,
    faults.crash_postgresql: 1,
}
_SQLITE = {faults.fill_disk: 1, faults.kill: 2}


def under_faults(database: str, folder: str) -> tuple[str, str, str]:
    """A short run of `benchmarks.faults`, whose traffic has shared outcomes."""
    if database == "SQLite":
        outcome = trial.on_sqlite(Path(folder), _SQLITE, crowd=0, small_disk=None)
    else:
        outcome = trial.on_postgresql(Path(folder), _POSTGRESQL, crowd=0)
    strikes = sum(map(len, outcome.recoveries.values()))
    name = f"{outcome.events:,} events under {strikes} faults"
    return name, " ".join(outcome.findings) or _GOAL, _GOAL


def through_an_upgrade(company: Company) -> tuple[str, str, str]:
    """Takes over the database of 0.2.0's company, and is killed three times while it does."""
    old, sent = company.server, company.outcomes(BATCH // 5)
    company.post("/v1/events", sent)
    before = _counts(company)
    old.kill()
    server = server_of(None, old.env["PEEKPROOF_DATABASE_URL"], old.folder)
    server.start()
    deadline = time.monotonic() + 120
    while "Upgrading the database" not in server.log.read_text():
        assert time.monotonic() < deadline, server.log.read_text()
        time.sleep(0.002)
    server.kill()  # In the migration. The other two strike the work that follows it.
    for seconds in (0.1, 0.5):
        server.start()
        server.wait_until_ready()
        time.sleep(seconds)
        server.kill()
    with server:
        company.client = server.client
        again, after = company.post("/v1/events", sent)["accepted"], _counts(company)
        server.kill()
    changed = sum(before[key] != after.get(key) for key in before)
    found = f"{again} outcomes were taken again, and {changed} experiments' counts changed"
    return "An upgrade from 0.2.0, killed three times", found if again or changed else _GOAL, _GOAL


def _counts(company: Company) -> dict[str, object]:
    statuses = (company.client.get(f"/v1/experiments/{key}/status") for key in company.running)
    return {
        status["key"]: (status["units"], status["pipeline"]["waiting_units"])
        for status in (reply.raise_for_status().json() for reply in statuses)
    }
