"""A replica goes on working while the next release's migration adds columns beneath it."""

from peekproof.store.tables import metadata
from tests.live import Rig
from tests.service.test_aliases import link
from tests.service.test_sharing import DAILY, exposure, order, revenue, share


def test_events_are_taken_once_every_table_has_one_more_column(database):
    rig = Rig.register(database, DAILY)
    with database.write() as connection:
        for table in metadata.tables:
            connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN later INTEGER")
    rig.send([exposure("visitor")])
    link(rig, ("user", "visitor"))
    assert share(rig, [order("user", hours=1)]) == {"accepted": 1}
    assert revenue(rig) == 5
