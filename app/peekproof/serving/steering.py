"""Changes what an experiment serves, and the registration of one that has had no unit."""

import asyncio
from collections.abc import Collection
from functools import partial
from typing import TypedDict

import msgspec
from sqlalchemy import Connection

from peekproof.design.registration import Registration
from peekproof.engine.experiment import Experiment
from peekproof.errors import ConflictError, InvalidInputError
from peekproof.planning.plan import freeze
from peekproof.service.recorder import Recorder
from peekproof.service.writer import Writer
from peekproof.serving.board import SPREAD_SECONDS, Board
from peekproof.serving.exposures import Exposures
from peekproof.store import controls, journal, registrations
from peekproof.store.database import lock_for_setup
from peekproof.units.commands import Serve, Traffic, position_of
from peekproof.units.intake import unit_key
from peekproof.units.records import Head


class ServingChange(TypedDict, total=False):
    """What is left out stays as it is."""

    variant: str | None
    withdrawn: list[str]
    overrides: controls.Overrides


class Steering:
    def __init__(
        self, board: Board, exposures: Exposures, recorder: Recorder, writer: Writer
    ) -> None:
        self._board, self._exposures = board, exposures
        self._recorder, self._writer = recorder, writer

    async def serve(self, experiment: Experiment, change: ServingChange) -> None:
        """Withdrawing the variant that everyone is served gives everyone the control."""
        if (everyone := change.get("variant")) in change.get("withdrawn", ()):
            raise InvalidInputError(
                f"{everyone!r} cannot be both served to everyone and withdrawn: take it out of "
                "`variant` or of `withdrawn`."
            )
        await self._writer.transact(lambda c: self._serve(c, experiment, change))
        await self._board.refresh()

    async def erase(self, keys: Collection[bytes]) -> list[str]:
        """Takes units out of all overrides. Returns the keys of the experiments that had any."""

        def without(overrides: controls.Overrides) -> controls.Overrides:
            return {unit: own for unit, own in overrides.items() if unit_key(unit) not in keys}

        def erase(connection: Connection, experiment: Experiment) -> None:
            journal.lock_heads(connection, [experiment.id])
            overrides = without(controls.overrides(connection, experiment.id))
            self._serve(connection, experiment, ServingChange(overrides=overrides))

        await self._board.read()
        flags = self._board.flags.values()
        naming = [flag.experiment for flag in flags if without(flag.overrides) != flag.overrides]
        for experiment in naming:
            await self._writer.transact(partial(erase, experiment=experiment))
        await self._board.refresh()
        return [experiment.key for experiment in naming]

    async def label(self, experiment: Experiment, labels: dict[str, object]) -> None:
        await self._writer.transact(lambda c: _label(c, experiment, labels))

    async def replace(self, old: Experiment, request: Registration) -> None:
        """What is served, a share that was set since, and the history carry over."""
        registration, plan, rule = await asyncio.to_thread(freeze, request)

        def replace(connection: Connection) -> None:
            lock_for_setup(connection)
            row = registrations.lock_unused(connection, old)
            if row.head.state != "running":
                raise ConflictError(f"{old.key!r} is {row.head.state}: delete it, then register.")
            served = _served(old, row.head) | ServingChange(
                overrides=controls.overrides(connection, old.id)
            )
            labels = controls.labels(connection, [old.key])[old.key]
            earlier = journal.stored_history(connection, old.id, row.seq)
            registrations.remove(connection, old.id)
            new = self._recorder.add(
                connection, registration, plan, rule, request.fingerprint, earlier
            )
            _label(connection, new, msgspec.structs.asdict(labels) | request.labels)
            if registration.share == old.registration.share:
                self._recorder.apply_in(connection, new, lambda _: Traffic(row.head.share))
            try:
                if any(served.values()):
                    self._serve(connection, new, served)
            except (InvalidInputError, ConflictError) as error:
                raise ConflictError(
                    f"Change `serving` first, as it does not suit the new plan. {error.detail}"
                ) from None

        await self._exposures.flush(old)
        await self._writer.transact(replace)
        await self._spread()

    async def delete(self, experiment: Experiment) -> None:
        def delete(connection: Connection) -> None:
            registrations.lock_unused(connection, experiment)
            registrations.remove(connection, experiment.id)

        await self._exposures.flush(experiment)
        await self._writer.transact(delete)
        await self._spread()

    def _serve(self, connection: Connection, experiment: Experiment, change: ServingChange) -> None:
        def command(head: Head) -> Serve:
            before, named = controls.overrides(connection, experiment.id), None
            if (overrides := change.get("overrides", before)) != before:
                for variant in overrides.values():
                    position_of(experiment.layout, variant)
                controls.change(connection, experiment.id, overrides=overrides)
                # The log names nobody. It needs no names, as these units' events never reach it.
                head.overridden, named = set(map(unit_key, overrides)), len(overrides)
            wanted = _served(experiment, head) | change
            if "variant" not in change and wanted["variant"] in change.get("withdrawn", ()):
                wanted["variant"] = experiment.registration.variants[0]
            return Serve(wanted["variant"], wanted["withdrawn"], named)

        self._recorder.apply_in(connection, experiment, command)

    async def _spread(self) -> None:
        """Until then, another replica may still assign by the old plan."""
        await self._board.refresh()
        await asyncio.sleep(SPREAD_SECONDS)


def _served(experiment: Experiment, head: Head) -> ServingChange:
    variant, withdrawn = head.serves.named(experiment.registration.variants)
    return ServingChange(variant=variant, withdrawn=withdrawn)


def _label(connection: Connection, experiment: Experiment, labels: dict[str, object]) -> None:
    row = journal.lock_heads(connection, [experiment.id]).get(experiment.id)
    journal.check_registered(experiment, row.head if row else None)
    before = controls.labels(connection, [experiment.key])[experiment.key]
    controls.change(connection, experiment.id, labels=msgspec.structs.replace(before, **labels))
