from concurrent.futures import ThreadPoolExecutor

from peekproof.timing import from_micros
from peekproof.verdicts.notices import Notice
from peekproof.webhooks import statements

LEASE = 30


def test_one_claim_holds_until_its_lease_ends(database):
    with database.write() as connection:
        webhook = statements.add(connection, "http://127.0.0.1/", "standard", "secret", 1)
        statements.announce(
            connection, Notice(type="webhook.test", timestamp=from_micros(1), data=None)
        )
        ((message, _),) = statements.due(connection, 1)

    def claim(now):
        with database.write() as connection:
            return statements.claim(connection, message, now, LEASE)

    with ThreadPoolExecutor(4) as pool:
        (abandoned,) = filter(None, pool.map(claim, [1] * 8))
    assert claim(LEASE) is None
    successor = claim(LEASE + 1)

    with database.write() as connection:
        statements.finish(connection, abandoned, LEASE + 2, "Too late to matter.", retry_at=1)
        assert not statements.due(connection, LEASE + 2)
        statements.finish(connection, successor, LEASE + 3, None, retry_at=None)
        (delivery,) = statements.deliveries(connection, webhook.id, 100)
    assert (delivery.state, delivery.attempts, delivery.last_error) == ("delivered", 2, None)
