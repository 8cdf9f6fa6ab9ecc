"""Records Segment's messages."""

from peekproof.engine.experiment import refuse_any_reader
from peekproof.integrations.segment.links import links_in, report
from peekproof.integrations.segment.messages import read_messages
from peekproof.integrations.segment.tracker import names_in, share_out
from peekproof.service.fan_out import FanOut, SharedReceipt
from peekproof.service.service import Service
from peekproof.timing import wall_clock


async def track(service: Service, body: bytes) -> SharedReceipt:
    ingestion, subscriptions = service.ingestion, await service.subscriptions()
    unreadable = service.reader.unreadable
    # Taken before any wait for the parser, which would pass for the sender's clock being slow.
    now = wall_clock()
    messages, links = await ingestion.prepare(
        len(body), lambda: (read := read_messages(body), links_in(read.batch))
    )
    request = FanOut(len(messages.batch), now)
    # Links go first, so that the events beside them find their person.
    fates = await service.linker.link(list(links), subscriptions) if links else []
    report(request, messages.batch, zip(links.values(), fates, strict=True))
    addressed = share_out(request, subscriptions, messages, now)
    receipt = await request.send(ingestion, len(body), addressed)
    refuse_any_reader(unreadable, names_in(messages))
    return receipt
