"""What a status says of one health check."""

from typing import Literal

from peekproof.design.fields import Reply


class Check(Reply):
    check: str
    state: Literal["pass", "warn", "fail"]
    detail: str

    @property
    def lacks_values(self) -> bool:
        """Whether it finds that outcomes may not be reaching their units."""
        return self.state != "pass" and self.check in ("missing_outcomes", "event_times")
