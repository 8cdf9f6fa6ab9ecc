"""Which columns of a wide file are the models."""

from itertools import combinations, permutations

from peekproof.comparison.request import MAX_ENTRIES
from peekproof.errors import InvalidInputError
from peekproof.files.cells import listed, plain, shown
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.cells import Glance, related
from peekproof.files.scores.roles import Roles

_OTHER_SCALE = 20
_OFF_TARGET = 2
_MOST_PICKED_FROM = 6


def model_columns(roles: Roles) -> list[int]:
    _check_for_a_table_of_counts(roles)
    if score := roles.options.score:
        raise roles.question(
            f"If {shown(score)} holds the scores, another column must name each row's model. If "
            "each model has a column of its own, leave out the option `score`.",
            roles.model_readings([roles.tables.require(score)]),
        )
    _check_which_way_round(roles)
    found = roles.candidates()
    for at in found:
        roles.tables.find(roles.header[at])  # No option could tell two of one name apart.
    _check_for_answers(roles, found)
    _check_for_one_models_classes(roles, found)
    if len(found) < 2:
        # Reading the others names the cell that is no score.
        others = roles.unread_besides([])
        if found and roles.label is not None and roles.hits(found[0]):
            raise roles.question(
                f"Only {roles.tables.names(found)} holds the classes of "
                f"{roles.tables.names([roles.label])}. Give every model's predictions, spelt as "
                "the labels are, or else every model's scores.",
                roles.model_readings(),
            )
        texts = [at for at in others if not roles.glances[at].numbers]
        if found and not all(map(roles.is_distinct, texts)):
            raise roles.question(
                f"Only {roles.tables.names(found)} holds scores; the cells of "
                f"{roles.tables.names(texts)} are no numbers. Does a column name the models?",
                roles.model_readings(),
            )
        return others if len(others) == 2 and roles.label is None else found
    if roles.label is not None and not any(map(roles.hits, found)):
        return found
    titles = names.differences([roles.header[at] for at in found])
    plausible = [
        at for at, title in zip(found, titles, strict=True) if _may_be_a_model(roles, at, title)
    ]
    sure = _plain_pair(roles, plausible) if len(found) == 2 else _plain_models(roles, plausible)
    alike = [[b for b in sure if _are_alike(roles, a, b, len(found))] for a in sure]
    if sure == found and all(group == found for group in alike):
        return found
    metrics = filter(names.is_measure, (w for title in titles for w in names.words(title)))
    alike += ([at for at in found if w in names.words(roles.header[at])] for w in set(metrics))
    groups = sorted({tuple(g) for g in alike if len(g) > 1}, key=lambda g: (-len(g), g))
    groups.append(tuple(plausible))
    if len(groups) == 1 and len(found) <= _MOST_PICKED_FROM:
        groups += combinations(found, len(found) - 1)
    readings = [roles.entries_reading(g) for g in dict.fromkeys([*groups, tuple(found)]) if g[1:]]
    if not roles.having("label") and len(found) > 2:
        readings += roles.label_readings(
            [at for at in found if at not in sure and _may_be_predicted(roles, at, found)]
        )
    grouped = {at for group in alike if len(group) > 1 for at in group}
    arms = roles.model_readings(grouped)
    is_long = not grouped and _looks_long(roles, titles)
    alone = "" if sure else " If the file is about one model, give the other's file too."
    raise roles.question(
        f"It is not plain that {roles.tables.names(found)} are all one score of different "
        f"models.{_scales(roles, found)} Which columns are the models?{alone}",
        arms + readings if is_long else readings + arms,
    )


def _scales(roles: Roles, found: list[int]) -> str:
    pair = [roles.glances[at] for at in found]
    if len(pair) != 2 or any(g.is_binary for g in pair) or pair[0].ratio(pair[1]) <= _OTHER_SCALE:
        return ""
    return " Their scales are far apart: if one is a percentage and one a share, convert it first."


def _check_for_one_models_classes(roles: Roles, found: list[int]) -> None:
    columns = [roles.glances[at] for at in found]
    are_shares = len(found) > 1 and all(g.is_share and not g.is_binary for g in columns)
    rows = zip(*(glance.numbers for glance in columns), strict=False)
    if are_shares and roles.having("label") and all(abs(sum(row) - 1) < 0.011 for row in rows):
        raise AmbiguousFileError(
            f"{roles.tables.names(found)} add up to 1 in each row, as one model's probabilities "
            "of the classes do. Give one column or one file for each model.",
            [roles.entries_reading(found)],
        )


def _looks_long(roles: Roles, titles: list[str]) -> bool:
    """Whether a column of a few values is named as the arms, or stands beside a result."""
    few = [roles.header[at] for at in roles.having(None) if roles.may_be_arms(at)]
    has_result = any(map(names.is_result, titles)) and not all(map(names.is_result, few))
    return has_result or any(map(names.is_arm, few))


def _may_be_predicted(roles: Roles, at: int, found: list[int]) -> bool:
    """Whether two other columns could hold its classes, estimates of it, or its probability."""
    truth = roles.glances[at]
    others = [roles.glances[each] for each in found if each != at]
    if truth.is_binary:
        return sum(glance.is_share for glance in others) > 1
    return sum(not g.is_binary and truth.ratio(g) <= _OFF_TARGET for g in others) > 1


def _check_for_a_table_of_counts(roles: Roles) -> None:
    """Its rows are outcomes, or trials and successes, and so no items."""
    first, *others = roles.glances
    if roles.options.rows or roles.having("item", "dataset", "fold", "label"):
        return
    are_outcomes = first.is_binary if first.numbers else any(map(names.is_an_outcome, first.filled))
    are_counts = len(others) > 1 and all(g.is_whole and not g.is_binary for g in others)
    if len(set(first.filled)) == len(roles.tables.sample[0]) <= 3 and are_outcomes and are_counts:
        raise InvalidInputError(
            f"The rows {listed(roles.tables.sample[0])} look like a table of counts. Give each "
            "variant a row with all its trials and its successes, under the header "
            "variant,visitors,conversions. For two models on the same items, give a row for each "
            "item. If they are no counts, set the option `rows`."
        )


def _check_which_way_round(roles: Roles) -> None:
    """Rows that are named under no usual title may be models as well as data sets."""
    options, first = roles.options, next(iter(roles.having(None)), None)
    if first is None or roles.having("item", "dataset", "fold", "label") or options.rows:
        return
    few = len(roles.tables.sample[first]) <= MAX_ENTRIES
    known = options.control and roles.tables.find(options.control) is not None
    is_named = roles.is_text(first) and roles.is_distinct(first)
    if few and is_named and roles.candidates() and not known:
        rows = listed(roles.tables.sample[first][:3])
        raise AmbiguousFileError(
            f"The rows are named {rows} and so on. What are they? If they count outcomes, "
            "give each variant a row, under the header variant,visitors,conversions.",
            [
                *_cross_table_readings(roles, first),
                Reading("models; each column is a data set", {"rows": "models"}),
                Reading("data sets; the models are columns", {"rows": "datasets"}),
                Reading("test items; the models are columns", {"rows": "items"}),
                *roles.model_readings(roles.candidates()),
            ],
        )


def _cross_table_readings(roles: Roles, variants: int) -> list[Reading]:
    """For two columns of counts, of which one is named as the failures."""
    counts = [roles.header[at] for at in roles.candidates() if roles.glances[at].is_whole]
    return [
        Reading(
            f"variants; {shown(yes)} counts their successes, and {shown(no)} the rest",
            {"model": roles.header[variants], "score": yes, "failures": no},
        )
        for yes, no in (permutations(counts) if len(counts) == 2 else ())
        if names.FAILURES.fullmatch(names.word(no)) or Glance.at([no]).numbers == [0]
    ]


def _plain_pair(roles: Roles, found: list[int]) -> list[int]:
    if len(found) < 2:
        return found
    titles = [roles.header[at] for at in found]
    has_control = plain(roles.options.control or "") in map(plain, titles)
    is_said = has_control or roles.having("label")
    # `treatment` is a model beside `control`, but beside `booked` it may say who was treated.
    # A person usually meets only one variant, so there any name may.
    are_people = any(names.is_person(roles.header[at]) for at in roles.having("item"))
    has_arms = not all(names.models_among(titles)) and any(
        (are_people or names.is_arm(roles.header[at])) and roles.may_be_arms(at) for at in found
    )
    is_plain = is_said or (names.may_be_a_pair(titles) and not has_arms)
    return found if is_plain else []


def _plain_models(roles: Roles, found: list[int]) -> list[int]:
    """Of over two columns, any may be a fact about the rows, until it is shown not to be."""
    if len(found) < 2:
        return found
    predicting = []
    if roles.label is not None:
        predicting = [at for at in found if roles.is_text(at) and roles.hits(at) > 0.5]
    titles = [roles.header[at] for at in found]
    named = names.models_among(titles, _correlated(roles, found))
    return [at for at, is_one in zip(found, named, strict=True) if is_one or at in predicting]


def _correlated(roles: Roles, found: list[int]) -> set[str]:
    are_sets = roles.having("dataset", "fold") or roles.options.rows == "datasets"
    if roles.label is not None or not are_sets:
        return set()
    glances = {at: roles.glances[at] for at in found}
    return {roles.header[at] for at in related(glances, len(roles.tables.sample[0]))}


def _check_for_answers(roles: Roles, found: list[int]) -> None:
    """A column such as `answer` may hold what the others predict, and is no model."""
    others = roles.unread_besides([])
    for at in others if roles.label is None and len(others) > 2 else ():
        is_named = names.ANSWER.fullmatch(names.word(roles.header[at]))
        if is_named and (at in found or len(found) < 2):
            rest = [each for each in found if each != at]
            raise roles.question(
                f"Are the other columns predictions of {shown(roles.header[at])}?",
                roles.label_readings([at]) + [roles.entries_reading(rest)] * (len(rest) > 1),
            )


def _may_be_a_model(roles: Roles, at: int, title: str) -> bool:
    if roles.label is not None:
        is_answer = roles.is_text(at) or roles.glances[at].is_binary or roles.hits(at) > 0.5
        return is_answer and not names.is_detail(title)
    return not (
        names.is_detail(title)
        or names.is_summary(roles.header[at])
        or names.is_result(title)
        or roles.glances[at].is_numbering
    )


def _are_alike(roles: Roles, a: int, b: int, among: int) -> bool:
    first, second = roles.glances[a], roles.glances[b]
    if roles.label is not None:
        return True
    # Two columns are the usual pair of models unless their scales are far apart.
    if among == 2 and not (first.is_binary and second.is_binary):
        return first.ratio(second) <= _OTHER_SCALE
    return first.is_like(second)
