"""What a status says of one health check."""

from typing import Literal

from pydantic import Field

from peekproof.design.fields import Reply


class Check(Reply):
    check: str
    state: Literal["pass", "warn", "fail"]
    detail: str
    undermines: list[str] = Field(default=[])
    """The treatments whose verdict this warning may overturn, so that no advice is given on it."""

    @property
    def lacks_values(self) -> bool:
        """Whether it finds that outcomes may not be reaching their units."""
        return self.state != "pass" and self.check in ("missing_outcomes", "event_times")


def undermined(checks: list[Check]) -> list[str]:
    return list(dict.fromkeys(name for check in checks for name in check.undermines))
