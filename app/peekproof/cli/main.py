"""The command line: one function a command."""

import gc
import sys
from importlib.metadata import version
from typing import Annotated

import typer
from pydantic import ValidationError

from peekproof.cli.backup import backup
from peekproof.cli.compare import compare
from peekproof.cli.demo import demo
from peekproof.cli.import_ import import_
from peekproof.cli.manage import key, list_, register, serving, stop
from peekproof.cli.plan import plan
from peekproof.cli.replay import replay
from peekproof.cli.serve import serve
from peekproof.cli.status import status
from peekproof.cli.sync import sync
from peekproof.cli.verify import verify
from peekproof.errors import PeekproofError, faults_of

cli = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(serve)
cli.command()(demo)
cli.command()(register)
cli.command("list")(list_)
cli.command()(status)
cli.command()(serving)
cli.command()(stop)
cli.command()(key)
cli.command()(plan)
cli.command()(compare)
cli.command("import")(import_)
cli.command()(replay)
cli.command()(sync)
cli.command()(verify)
cli.command()(backup)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"peekproof {version('peekproof')}")
        raise typer.Exit


@cli.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """A/B experiments that peeking cannot spoil."""


def main() -> None:
    # A name that the terminal's encoding lacks must not crash the report.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # A batch of events is many objects and no cycles: by default, collecting takes a quarter.
    gc.set_threshold(500_000)
    try:
        cli()
    except ValidationError as error:
        _fail(PeekproofError("The input is not valid.", faults_of(error.errors())))
    except PeekproofError as error:
        _fail(error)
    except OSError as error:
        named = f"{error.strerror}: {error.filename}" if error.filename else str(error)
        _fail(PeekproofError(named))
    finally:
        gc.freeze()  # Or the interpreter spends time on collecting its modules.


def _fail(error: PeekproofError) -> None:
    print(f"Error: {error.in_full()}", file=sys.stderr)
    sys.exit(1)
