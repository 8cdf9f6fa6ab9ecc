"""The HTTP API's replies, made immutable, and printing as the commands print them."""

from functools import cache
from io import StringIO
from typing import Any, Self, cast

from pydantic import BaseModel, PrivateAttr
from rich.console import Console

from peekproof.cli.compare_report import show_comparison
from peekproof.cli.events_report import replay_notes
from peekproof.cli.plan_report import show_plan
from peekproof.cli.status_report import report
from peekproof.cli.terminal import plain_console
from peekproof.comparison.reply import Comparison
from peekproof.offline.replay import Replay
from peekproof.planning.models import Plan
from peekproof.verdicts.status import Status

_HTML = '<pre style="white-space: pre-wrap">{code}</pre>'


class _Frozen(BaseModel):
    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A result cannot be changed, so `{name}` cannot be set.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A result cannot be changed, so `{name}` cannot be deleted.")


def frozen(value: Any) -> Any:
    """A deep copy whose fields cannot be set. It shares nothing with a running experiment."""
    match value:
        case BaseModel() if not isinstance(value, _Frozen):
            fields = {name: frozen(field) for name, field in value}
            return _frozen_kind(type(value)).model_construct(**fields)
        case list():
            return list(map(frozen, value))
        case dict():
            return {name: frozen(item) for name, item in value.items()}
    return value


@cache
def _frozen_kind(kind: type[BaseModel]) -> Any:
    # Pickle finds a class by its name, which leads to `kind`.
    def reduce(self: BaseModel) -> tuple[Any, ...]:
        return frozen, (kind.model_construct(**dict(self)),)

    return type(kind.__name__, (_Frozen, kind), {"__module__": __name__, "__reduce__": reduce})


class _Printed(_Frozen):
    _design: Any = PrivateAttr(default=None)

    @classmethod
    def of(cls, reply: BaseModel, design: BaseModel | None = None) -> Self:
        result = cls.model_construct(**{name: frozen(field) for name, field in reply})
        BaseModel.__setattr__(result, "_design", design)
        return cast(Self, result)

    def _print(self, console: Console) -> None:
        raise NotImplementedError

    def _printed(self) -> Console:
        console = plain_console(file=StringIO(), record=True, width=100, force_jupyter=False)
        self._print(console)
        return console

    def __repr__(self) -> str:
        return "\n".join(map(str.rstrip, self._printed().export_text().splitlines()))

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return self._printed().export_html(inline_styles=True, code_format=_HTML)


class PlanResult(_Printed, Plan):
    def _print(self, console: Console) -> None:
        show_plan(self._design, self, False, console)


class ComparisonResult(_Printed, Comparison):
    def _print(self, console: Console) -> None:
        show_comparison(self, console)


class StatusResult(_Printed, Status):
    def _print(self, console: Console) -> None:
        console.print(report(self._design, self))


class ReplayResult(StatusResult, Replay):
    def _print(self, console: Console) -> None:
        super()._print(console)
        for warning in self.warnings:
            console.print(f"Warning: {warning}")
        console.print("\n".join(replay_notes(self)))
