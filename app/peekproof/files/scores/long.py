"""Which column of a long file holds the scores."""

from peekproof.errors import InvalidInputError
from peekproof.files.cells import shown
from peekproof.files.question import Reading
from peekproof.files.scores import names
from peekproof.files.scores.roles import Roles
from peekproof.files.tables import FILE

_MOST_GRADES = 10


def score_column(roles: Roles) -> int:
    given = roles.options.score
    at = roles.tables.require(given) if given else _score_column(roles)
    return _without_averages(roles, [at])[0]


def _score_column(roles: Roles) -> int:
    usual = names.SCORE if roles.label is None else names.PREDICTION
    named = [at for at in roles.having(None) if usual.fullmatch(names.word(roles.header[at]))]
    found = named or roles.candidates()
    rivals = roles.unread_besides(found)
    if len(found) == 1 and (named or not _is_rivalled(roles, found[0], rivals)):
        return found[0]
    assert roles.model is not None
    found = found if len(found) > 1 else found + rivals
    offered = _without_averages(roles, found)
    readings = [roles.reading(at, "holds the scores", "score") for at in offered[:15]]
    if len(found) > 1 and roles.header[roles.model] == FILE:
        readings.append(roles.entries_reading(found))
    elif len(found) > 1 and roles.is_distinct(roles.model) and not _are_totals(roles):
        readings.append(Reading("each column is a data set", {"rows": "models"}))
    raise roles.question(
        f"{shown(roles.header[roles.model])} names the models. Which column holds their scores?",
        readings,
    )


def _are_totals(roles: Roles) -> bool:
    """Whether each model has one row, with its trials and something made of them."""
    titles = [roles.header[at] for at in roles.unread_besides([]) if not roles.is_text(at)]
    kinds = (names.counts_successes, names.is_rate, names.is_average)
    return (
        roles.model is not None
        and roles.is_distinct(roles.model)
        and any(map(names.counts_trials, titles))
        and any(is_kind(title) for title in titles for is_kind in kinds)
    )


def _without_averages(roles: Roles, found: list[int]) -> list[int]:
    """One mean for each model has no test, and must not pass for a count."""
    means = [at for at in found if names.is_average(roles.header[at])]
    if not means or not _are_totals(roles):
        return found
    rest = [at for at in found if at not in means and not names.is_size(roles.header[at])]
    if not rest:
        raise InvalidInputError(
            f"{roles.tables.names(means)} holds one average for each model, and a test needs "
            "the scores behind it. Give a row for each item or user, or a count of successes."
        )
    return rest


def _is_rivalled(roles: Roles, at: int, texts: list[int]) -> bool:
    """Whether the scores may be among the `texts`, and the only numbers something else."""
    if names.is_detail(name := roles.header[at]):
        return bool(texts)
    grades = any(len(set(roles.glances[each].filled)) <= _MOST_GRADES for each in texts)
    return grades and roles.label is None and not names.is_measure(name)
