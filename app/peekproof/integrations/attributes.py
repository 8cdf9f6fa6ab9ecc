"""Picks what a registration names out of the free-form attributes that other tools send."""

from collections.abc import Container, Mapping
from typing import Any

from peekproof.design.reach import as_level
from peekproof.units.layout import Layout


def segments_among(layout: Layout, attributes: Mapping[str, Any]) -> dict[str, str | None]:
    return {
        name: _level(attributes[name], levels)
        for name, levels in layout.levels.items()
        if attributes.get(name) is not None
    }


def _level(attribute: object, levels: Container[str]) -> str:
    """Some SDKs send every number as a float, so 5.0 is also "5", as it is for an audience."""
    return name if (name := as_name(attribute)) in levels else str(as_level(attribute))


def as_name(attribute: object) -> str:
    """A variant or a level, which may have been sent as a number or a boolean."""
    return str(attribute).lower() if isinstance(attribute, bool) else str(attribute)
