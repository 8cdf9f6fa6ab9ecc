"""Whether a query's own text says that its rows are final."""

import re

_COMMENT = re.compile(r"--.*|/\*[\s\S]*?\*/")
_CLOCK = r"\b(now|today|getdate|sysdate|utc_timestamp|current_date|current_timestamp)\b"
_EXPOSED = r"\bexposed_at\b[\"`)]*\s*"
_TERM = r"((?!\b(and|or|group|order|union)\b)[^<>=]){0,60}?"
_BEFORE_THE_CLOCK = re.compile(
    rf"{_EXPOSED}<=?{_TERM}(-{_TERM}{_CLOCK}|{_CLOCK}{_TERM}-)|{_EXPOSED}\+{_TERM}<=?\s*{_CLOCK}",
    re.IGNORECASE,
)


def leaves_out_recent_units(sql: str) -> bool:
    """As `exposed_at < now() - INTERVAL '8 days'` does."""
    return bool(_BEFORE_THE_CLOCK.search(_COMMENT.sub(" ", sql)))
