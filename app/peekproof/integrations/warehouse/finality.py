"""Whether a query's own text says that its rows are final."""

import re

_COMMENT = re.compile(r"--.*|/\*[\s\S]*?\*/")
_KEYWORD = re.compile(
    r"\b(select|from|join|on|where|having|and|or|case|when|then|else|end|as|group|order|union)\b"
)
_CLOCK = r"\b(now|today|getdate|sysdate|utc_timestamp|current_date|current_timestamp)\b"
_EXPOSED = r"\bexposed_at\b[\"`)]*"
_LATER = re.compile(rf"{_EXPOSED}[\s,']*\+|add\s*\([^()]*{_EXPOSED}")
_BEFORE_THE_CLOCK = re.compile(
    rf"{_EXPOSED}\s*<=?(?=.*{_CLOCK})(?=.*(-|sub\s*\())|{_EXPOSED}\s*\+[^<>=]*<=?\s*{_CLOCK}"
)
_NUMBER = re.compile(r"(?<![\w.])\d+(\.\d+)?")
_DAYS = {"second": 1 / 86400, "minute": 1 / 1440, "hour": 1 / 24, "week": 7, "month": 31}


def leaves_out_recent_units(sql: str) -> bool:
    """Whether it ends its windows, as `ordered_at < exposed_at + INTERVAL '7 days'` does, and
    waits as long, as `exposed_at < now() - INTERVAL '8 days'` does.

    A wait alone shows nothing: it may only leave out a day that has not been loaded.
    """
    parts = ["", *_KEYWORD.split(" ".join(_COMMENT.sub(" ", sql).lower().split())), ""]
    waits, windows = [0.0], []
    for before, clause, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        if _BEFORE_THE_CLOCK.search(clause):
            filters = before in ("where", "having", "and") and after not in ("or", "then")
            waits.append(_days(clause) * filters)
        elif _LATER.search(clause):
            windows.append(_days(clause))
    return bool(windows) and 0 < min(windows) <= max(windows) <= max(waits)


def _days(clause: str) -> float:
    """The length that it names, which is in days if it has no unit; 0 if it names none."""
    number = _NUMBER.search(clause)
    unit = next((days for name, days in _DAYS.items() if name in clause), 1)
    return float(number[0]) * unit if number else 0.0
