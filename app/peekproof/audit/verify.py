"""Recomputes a result from its export alone, through the code that served it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from hashlib import sha256
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, Raw, structs
from pydantic import ValidationError

from peekproof.audit.export import EXPORT_FORMAT
from peekproof.audit.record import record_of
from peekproof.design.older import Document, tuning_of
from peekproof.design.registration import fingerprint_of
from peekproof.design.rule import RULE_VERSION, Rule, Versioned, make_rule
from peekproof.engine.engine import Engine
from peekproof.engine.experiment import Experiment, Registered
from peekproof.errors import InvalidInputError, PeekproofError, faults_of
from peekproof.files.json_events import UNREADABLE
from peekproof.timing import is_plausible, to_micros
from peekproof.units.commands import Command
from peekproof.units.event import Event
from peekproof.verdicts.status import Status

_Line = dict[str, Raw]
_UnitNumber = Annotated[int, Meta(ge=0, lt=2**32)]

_COMMANDS = {kind.__struct_config__.tag: kind for kind in get_args(Command)}
_fields_of = cache(structs.fields)
_LEFT_OUT_BY_FORMAT_1 = msgspec.json.decode(
    '{"events": [], "units": 0, "unit": 0, "share": 0, "reason": ""}', type=_Line
)


class _HasMetrics(msgspec.Struct):
    metrics: list[Document]


class MismatchError(PeekproofError):
    """The export does not give the result that it states."""


def verify(lines: Iterable[bytes]) -> Status:
    """Returns the recomputed status, or raises with the first difference."""
    numbered = ((number, text) for number, text in enumerate(map(bytes.strip, lines), 1) if text)
    number, text = next(numbered, (1, b""))
    with _reading(number):
        line = msgspec.json.decode(text, type=_Line)
        engine = Engine(_experiment(line))
        zeros = _LEFT_OUT_BY_FORMAT_1 if _field(line, "format", int) == 1 else {}
    digest = sha256(text + b"\n")
    for number, text in numbered:
        with _reading(number):
            line = msgspec.json.decode(text, type=_Line)
            if _field(line, "type", str) != "result":
                _replay(engine, zeros | line)
                digest.update(text + b"\n")
                continue
            status, stated = engine.status, _field(line, "digest", str).encode()
            _compare("seq", _field(line, "seq", int), engine.seq)
            _compare("status", record_of(line["status"]), record_of(status.model_dump_json()))
            if next(numbered, None):
                raise MismatchError("The export goes on after its result.")
        digest.update(text.replace(stated, b"", 1) + b"\n")
        if stated.decode() != digest.hexdigest():
            raise MismatchError(
                "The figures agree, but the digest does not: the export was edited or reformatted."
            )
        return status
    raise MismatchError("The export ends before its result: it was cut short.")


@contextmanager
def _reading(number: int) -> Iterator[None]:
    """Names the line in any refusal."""
    try:
        yield
    except PeekproofError as error:
        raise MismatchError(f"Line {number}: {error.detail}", error.faults) from None
    except ValidationError as error:
        faults = faults_of(error.errors())
        raise MismatchError(f"Line {number} holds invalid fields.", faults) from None
    except (*UNREADABLE, KeyError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InvalidInputError(f"Line {number} is not part of a log export: {cause}.") from None


def _field(line: _Line, name: str, kind: Any) -> Any:
    return msgspec.json.decode(line[name], type=kind)


def _time(line: _Line, name: str) -> int:
    if not is_plausible(time := _field(line, name, datetime)):
        raise MismatchError(f"Its `{name}` is in the year {time.year}.")
    return to_micros(time)


def _experiment(opening: _Line) -> Experiment:
    if _field(opening, "type", str) != "registration":
        raise ValueError("an export begins with a registration")
    if (
        _field(opening, "format", int) > EXPORT_FORMAT
        or _field(opening, "rule", Versioned).version > RULE_VERSION
    ):
        raise InvalidInputError("The export was made by a newer release: upgrade Peekproof.")
    document, rule = _field(opening, "experiment", Document), _field(opening, "rule", Rule)
    msgspec.convert(document["registration"], _HasMetrics)
    registered = Registered.read(document, rule)
    registration = registered.registration
    _compare("key", registered.key, registration.key)
    _compare("fingerprint", registered.fingerprint, fingerprint_of(document["registration"]))
    _compare("rule.sample_size", rule.sample_size, registration.sample_size)
    due = make_rule(registration, rule.sample_size, tuning_of(rule.version))
    _compare("rule", msgspec.to_builtins(rule), msgspec.to_builtins(due))
    return Experiment(0, registered, rule)


def _replay(engine: Engine, line: _Line) -> None:
    if _field(line, "type", str) != "command":
        raise MismatchError("It is neither a command nor the result.")
    command = _command(engine.experiment, line)
    logged = engine.apply(command, _time(line, "at"))
    if logged is None:
        raise MismatchError("The command changes nothing, so it cannot have been logged.")
    if logged != command:
        _compare("the command", structs.asdict(command), structs.asdict(logged))
    _compare("seq", _field(line, "seq", int), engine.seq)


def _command(experiment: Experiment, line: _Line) -> Command:
    """The reverse of what `export` does to one."""
    if (name := _field(line, "command", str)) not in _COMMANDS:
        raise MismatchError(f"Unknown command {name!r:.50}.")
    kind, fields = _COMMANDS[name], dict[str, Any]()
    if "through" in kind.__struct_fields__:
        fields["through"] = _time(line, "through")
    if "entries" in kind.__struct_fields__:
        experiment.registered.check_takes("events")
        events = _field(line, "events", list[Event])
        # The service checked each time against its own clock, which may have differed a little.
        batch = experiment.intake.read(events, now=2**62)
        for fault in batch.faults:
            raise MismatchError(f"Event {fault['index']} is invalid. {fault['detail']}")
        units = msgspec.convert([event.unit for event in events], list[_UnitNumber])
        fields |= {"units": units, "entries": batch.entries}
    for field in _fields_of(kind):
        if field.name not in fields and (field.required or field.name in line):
            fields[field.name] = _field(line, field.name, field.type)
    command: Command = kind(**fields)
    return command


def _compare(place: str, stated: Any, found: Any) -> None:
    """Allows only for the last digits, in which machines' maths libraries differ."""
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in stated | found:
            _compare(f"{place}.{key}", stated.get(key), found.get(key))
    elif isinstance(stated, list | tuple) and isinstance(found, list | tuple):
        for index, pair in enumerate(zip(stated, found, strict=False)):
            _compare(f"{place}[{index}]", *pair)
        _compare(f"the length of {place}", len(stated), len(found))
    elif stated != found and not (
        isinstance(stated, float)
        and isinstance(found, float)
        and math.isclose(stated, found, rel_tol=1e-8)
    ):
        raise MismatchError(
            f"The first difference is in {place}: the export says {stated!r:.100}, "
            f"but recomputing gives {found!r:.100}."
        )
