"""`peekproof register`, `list`, `stop`, `serving` and `key`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from peekproof.cli.client import Client, KeyArgument, Server, experiment_path
from peekproof.errors import InvalidInputError


def register(
    file: Annotated[Path, typer.Argument(help="A registration, as JSON.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace one that has had no unit.")
    ] = False,
    server: Server = None,
) -> None:
    """Register an experiment. With the same plan again, it sets the owner, tags and notes."""
    from peekproof.cli.files import key_of_plan

    text = file.read_bytes()
    if (key := key_of_plan(text, file)) is None:
        raise InvalidInputError(f'{file} needs a "key", such as "checkout-v2".')
    route = ("PUT", experiment_path(key)) if replace else ("POST", "/v1/experiments")
    reply = Client(server).request(*route, content=text)
    print(f"Registered {key}, for up to {reply['plan']['sample_size']:,} units.")
    print(f"Fingerprint: {reply['fingerprint']}")
    labels = {"Owner": reply["owner"], "Tags": ", ".join(reply["tags"]), "Notes": reply["notes"]}
    for name, text in labels.items():
        if text:
            print(f"{name}: {text}")
    for warning in reply["plan"]["warnings"]:
        print(f"Caution: {warning}")


def list_(
    state: Annotated[
        str | None, typer.Option(help="Only those that are running, stopped or archived.")
    ] = None,
    server: Server = None,
) -> None:
    """List the experiments, newest first, with their verdicts and what they serve."""
    from rich.table import Table

    from peekproof.cli.terminal import plain_console

    table = Table("Key", "State", "Verdict", "Units", "Serving", "Owner", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    client, offset = Client(server), 0
    while offset is not None:
        asked = {"include": "status", "offset": offset} | ({"state": state} if state else {})
        page = client.request("GET", "/v1/experiments", params=asked)
        for item in page["items"]:
            table.add_row(item["key"], item["state"], *_figures(item["status"]), item["owner"])
        offset = page["next_offset"]
    plain_console().print(table)


def stop(
    key: KeyArgument,
    ship: Annotated[
        str | None,
        typer.Option(help="Record this variant as the decision, and serve it to everyone."),
    ] = None,
    reason: Annotated[str, typer.Option(help="For the history.")] = "",
    server: Server = None,
) -> None:
    """Close an experiment's enrolment, for good."""
    client, path = Client(server), experiment_path(key)
    client.request("POST", f"{path}/stop", json={"reason": reason, "ship": ship})
    print(f"Stopped {key}.", client.request("GET", f"{path}/status")["summary"])


def serving(
    key: KeyArgument,
    variant: Annotated[str | None, typer.Option(help="Serve this variant to everyone.")] = None,
    withdraw: Annotated[
        list[str] | None,
        typer.Option(help="Serve the control in place of this variant too. Repeat it."),
    ] = None,
    split: Annotated[
        bool, typer.Option("--split", help="Return to the split, with nothing withdrawn.")
    ] = False,
    override: Annotated[
        list[str] | None,
        typer.Option(
            metavar="UNIT=VARIANT", help="Serve a named unit. UNIT= ends that. Repeat it."
        ),
    ] = None,
    server: Server = None,
) -> None:
    """Show or change what an experiment serves: the kill switch, and the rollout."""
    if split and variant is not None:
        raise typer.BadParameter("give --variant or --split, not both.")
    if not all("=" in pair for pair in override or ()):
        raise typer.BadParameter("write --override UNIT=VARIANT.")
    client, path = Client(server), f"{experiment_path(key)}/serving"
    rule = client.request("GET", path)
    change: dict[str, Any] = {"variant": None, "withdrawn": []} if split else {}
    if variant is not None:
        change["variant"] = variant
    if withdraw:
        wanted = rule | change
        # Naming an earlier withdrawal again would end that variant's rollout.
        earlier = [name for name in wanted["withdrawn"] if name != wanted["variant"]]
        change["withdrawn"] = earlier + withdraw
    if override:
        named = rule["overrides"] | dict(pair.rsplit("=", 1) for pair in override)
        change["overrides"] = {unit: own for unit, own in named.items() if own}
    if change:
        rule = client.request("PUT", path, json=change)
    print(f"Serving: {_served(rule)}")
    for unit, own in rule["overrides"].items():
        print(f"Override: {unit!r} gets {own}")


def key(
    name: Annotated[str, typer.Argument(help="Who or what will use it.")],
    role: Annotated[str, typer.Option(help="sdk, ingest, read, editor or admin.")],
    server: Server = None,
) -> None:
    """Make an API key, and print only its secret, which is shown this once."""
    print(Client(server).request("POST", "/v1/keys", json={"name": name, "role": role})["secret"])


def _figures(status: dict[str, Any] | None) -> tuple[str, str, str]:
    if status is None:
        return "", "", ""
    verdict = status["verdict"] + ", alarm" * bool(status.get("alarms"))
    doubted = (name for check in status["health"] for name in check.get("undermines", ()))
    verdict += "".join(f", {name} in doubt" for name in dict.fromkeys(doubted))
    rows = status["results"] + status["segments"]
    harmed = dict.fromkeys(row["metric"] for row in rows if row["verdict"] == "worse")
    if harmed and status["verdict"] not in ("worse", "invalid"):
        verdict += f", harm to {', '.join(harmed)}"
    return verdict, f"{sum(status['units'].values()):,}", _served(status.get("serving", {}))


def _served(rule: dict[str, Any]) -> str:
    if rule.get("variant"):
        return f"{rule['variant']} to everyone"
    withdrawn = ", ".join(rule.get("withdrawn", ()))
    return f"the split, without {withdrawn}" if withdrawn else "the split"
