"""Setting webhooks up."""

from base64 import b64encode
from secrets import token_bytes

from sqlalchemy import Connection

from peekproof.errors import ConflictError, NotFoundError
from peekproof.service.writer import Writer
from peekproof.store.database import Database
from peekproof.timing import from_micros, wall_clock
from peekproof.verdicts.notices import Notice
from peekproof.webhooks import statements
from peekproof.webhooks.statements import Delivery, Format, Webhook

MAX_WEBHOOKS = 50


class Webhooks:
    def __init__(self, database: Database, writer: Writer) -> None:
        self.database = database
        self.writer = writer

    async def create(self, url: str, format: Format) -> tuple[Webhook, str]:
        secret = f"whsec_{b64encode(token_bytes(32)).decode()}"

        def add(connection: Connection) -> Webhook:
            if len(statements.listed(connection)) >= MAX_WEBHOOKS:
                raise ConflictError(f"There may be {MAX_WEBHOOKS} webhooks at most: delete one.")
            return statements.add(connection, url, format, secret, wall_clock())

        return await self.writer.transact(add), secret

    def listed(self) -> list[Webhook]:
        with self.database.read() as connection:
            return statements.listed(connection)

    def deliveries(self, webhook_id: str, most: int = 100) -> list[Delivery]:
        with self.database.read() as connection:
            return statements.deliveries(connection, _find(connection, webhook_id).id, most)

    async def remove(self, webhook_id: str) -> None:
        await self.writer.transact(lambda c: statements.remove(c, _find(c, webhook_id).id))

    async def test(self, webhook_id: str) -> None:
        def enqueue(connection: Connection) -> None:
            if _find(connection, webhook_id).disabled_at:
                raise ConflictError("Its receiver answered 410 Gone: create the webhook anew.")
            notice = Notice(type="webhook.test", timestamp=from_micros(wall_clock()), data=None)
            statements.enqueue(connection, webhook_id, notice)

        await self.writer.transact(enqueue)


def _find(connection: Connection, webhook_id: str) -> Webhook:
    for webhook in statements.listed(connection):
        if webhook.id == webhook_id:
            return webhook
    raise NotFoundError("No webhook has that id.")
