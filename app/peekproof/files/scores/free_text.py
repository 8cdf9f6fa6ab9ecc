"""What a title, a file's name or a constant cell says of a score that has no name of its own."""

import re

from peekproof.files.scores import names

_LONGEST = 500
_LONGEST_NAME = 100
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NO_METRIC = re.compile(r"\btime series\b|\branks?\b|^ms$")
_AMOUNT = re.compile(r"(\w+) (?:rate|ratio|count)s?\b|\b(?:number|count|rate) of (\w+)")
_AFTER_THE_SUBJECT = re.compile(r" (by|per|of|to|on|for|in|from|at|with|until|across) .*")
_A_DOCUMENT = re.compile(
    r"\b(results?|comparisons?|eval(uation)?s?|benchmarks?|experiments?|reports?|export(ed)?"
    r"|generated|data|vs|versus)\b"
)
# As spreadsheets name a sheet, and tools begin a file.
_NO_TITLE = re.compile(r"(sheet|[^\W\d]+ ?\d\d?|sep|csv)?")


def may_mean_lower(text: str) -> bool:
    """Most words of a name are not about the score, so only the name of an amount counts."""
    if len(text) > _LONGEST_NAME:
        return names.names_an_error(text)
    return _names_a_doubtful_amount(text)


def heading_permits_higher(text: str) -> bool:
    """A heading says what the table holds, so its subject must be known to be no bad thing."""
    said = _spaced(text)
    subject = _AFTER_THE_SUBJECT.sub("", said)
    return not _names_a_doubtful_amount(text) and bool(
        _NO_TITLE.fullmatch(said)
        or _A_DOCUMENT.search(subject)
        or names.permits_higher(subject)
        or names.names_a_metric(subject)
    )


def heading_names_a_metric(text: str) -> bool:
    return names.names_a_metric(_AFTER_THE_SUBJECT.sub("", _spaced(text)))


def _names_a_doubtful_amount(text: str) -> bool:
    said = _NO_METRIC.sub("", _spaced(text))
    counted = (before or after for before, after in _AMOUNT.findall(said))
    return (
        names.says_lower(text[:_LONGEST])
        or names.sounds_lower(said)
        or not all(map(names.permits_higher, counted))
    )


def _spaced(text: str) -> str:
    # A name such as `mAP` or `sMAPE` is one word.
    split = (
        w if names.is_measure(w) else _HUMP.sub(" ", w)
        for w in re.findall(r"[^\W_]+", text[:_LONGEST])
    )
    return " ".join(split).lower()
