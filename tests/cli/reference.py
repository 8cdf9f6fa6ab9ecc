"""Writes docs/cli.md from the commands: `make docs`.

The page's opening stays, and so does each section's end, from its `NOTES` line on.
"""

import re
from pathlib import Path

import typer

from peekproof.cli.main import cli

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
NOTES = "<!-- `make docs` writes this section down to here. -->"


def regenerated(page):
    opening, *sections = re.split(r"^## `(.+)`\n", page, flags=re.M)
    notes = {
        name: section.partition(NOTES)[2].strip()
        for name, section in zip(sections[::2], sections[1::2], strict=True)
    }
    blocks = [opening.strip()]
    for name, command in typer.main.get_command(cli).commands.items():
        blocks += [f"## `{name}`", command.help, *_usage(name, command), NOTES, notes.get(name)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _usage(name, command):
    context, words, rows = typer.Context(command), ["peekproof", name], []
    for parameter in command.params:
        label, text = parameter.get_help_record(context)
        if parameter.param_type_name == "argument":
            label = parameter.name.upper() + "..." * (parameter.nargs < 0)
            words.append(label if parameter.required else f"[{label}]")
        else:
            # Of a value's types, only a choice says more than the text does.
            label = re.sub(r"<[^|]+>", "VALUE", label).replace("<", "").replace(">", "")
            words += [label] * parameter.required
        remarks = re.search(r"  \[(.*)\]$", text)
        cells = f"`{label}`", parameter.help, _plain(remarks[1]) if remarks else ""
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return f"`{' '.join(words)}`", "\n".join(["| | Meaning | |", "|---|---|---|", *rows])


def _plain(remarks):
    limits = remarks.replace("<=x<=", " to ").replace("x>=", "at least ")
    return re.sub(r"[()]", "", limits)


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text("utf-8")), "utf-8")
