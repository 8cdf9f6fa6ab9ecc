"""Whether a higher score is the better one."""

from collections.abc import Iterator
from itertools import filterfalse

from peekproof.design.metric import Direction
from peekproof.files.cells import listed, shown
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import free_text, names
from peekproof.files.scores.layout import ScoreLayout
from peekproof.files.scores.options import ScoreOptions
from peekproof.files.scores.rows import ScoreRows


def direction_of(rows: ScoreRows, options: ScoreOptions) -> Direction:
    """Higher is better only if nothing that the file says of its score could mean otherwise."""
    layout = rows.layout
    if layout.has_errors and not options.loss and not layout.having("label"):
        _ask_about_signs(rows)
    if options.direction or options.has_estimates or layout.having("label"):
        return options.direction or ("decrease" if options.has_estimates else "increase")
    _ask_about_predictions(layout, [layout.header[at] for at in layout.values])
    if doubt := next(_against_higher(rows), None):
        classes = " If the cells are predictions, add their right answers as a column 'label'."
        raise AmbiguousFileError(
            f"It is not plain from {shown(doubt.strip())} that higher is better. Which direction "
            f"is good?{classes * rows.is_binary}",
            [
                Reading("lower is better", {"direction": "decrease"}),
                Reading("higher is better", {"direction": "increase"}),
            ],
        )
    return "increase"


def _ask_about_signs(rows: ScoreRows) -> None:
    """By their signed mean, the model that falls furthest short would have the lowest error."""
    scores = [each.values for each in rows.series.values()]
    if any((x < 0).any() for x in scores) and any((x > 0).any() for x in scores):
        raise AmbiguousFileError(
            f"The errors under {rows.tables.names(rows.layout.values)} have both signs, so they "
            "would cancel out. How is each to be scored?",
            [
                Reading("by its absolute value", {"loss": "absolute"}),
                Reading("by its square", {"loss": "squared"}),
                Reading("as it is, with its sign", {"loss": "signed"}),
            ],
        )


def _against_higher(rows: ScoreRows) -> Iterator[str]:
    layout, columns = rows.layout, [rows.layout.header[at] for at in rows.layout.values]
    is_named = layout.model is not None and not layout.having("metric")
    if not (names.is_good(columns[0]) if is_named else names.permits_higher(*columns)):
        yield columns[0]
    if layout.model is None:
        yield from filter(names.sounds_lower, columns)
    elif layout.header[layout.model] == "variable" and not names.permits_higher(*rows.series):
        yield next(iter(rows.series))  # A melted frame's columns.
    texts, captions = list(layout.tables.file_names), list[str]()
    for at in layout.having(None, "item", "metric", "ignored"):
        name, cells = layout.header[at], dict.fromkeys(layout.glances[at].filled)
        if at in layout.values:
            texts += filter(names.says_lower, list(cells)[:1])  # Such as $3, but not FAIL.
        elif names.is_caption(name, cells):
            yield from (f"{name}: {c}" for c in cells if not names.caption_permits_higher(name, c))
            captions += cells
        elif len(cells) == 1:
            # What only some rows say is a remark on those.
            is_full = len(layout.glances[at].filled) == len(layout.tables.sample[at])
            said = filterfalse(names.says_all_is_well, cells)
            texts += said if is_full else filter(names.names_an_error, said)
    if names.names_a_metric(*columns) or any(map(names.names_a_metric, captions)):
        yield from filter(names.says_lower, layout.tables.headings)
    else:
        yield from _free_text_against_higher(rows, texts)


def _free_text_against_higher(rows: ScoreRows, texts: list[str]) -> Iterator[str]:
    headings = rows.tables.headings
    if any(map(free_text.heading_names_a_metric, headings)):
        yield from filter(free_text.may_mean_lower, headings)
    else:
        yield from filterfalse(free_text.heading_permits_higher, headings)
    yield from filter(free_text.may_mean_lower, texts)
    for at in rows.layout.having("dataset"):
        sets = rows.codes[at].of
        yield from filter(names.names_an_error if len(sets) > 1 else free_text.may_mean_lower, sets)


def _ask_about_predictions(layout: ScoreLayout, columns: list[str]) -> None:
    """With no labels, the model that says yes more often would win."""
    words = [names.word(name) for name in columns]
    if all(names.OUTPUT.fullmatch(w) and not names.is_measure(w) for w in words):
        raise AmbiguousFileError(
            f"{listed(columns)} may hold predictions, and no column is named 'label'. To judge "
            "predictions, the file needs their right answers.",
            [
                *layout.label_readings(layout.unread),
                Reading("they are scores, and higher is better", {"direction": "increase"}),
                Reading("they are scores, and lower is better", {"direction": "decrease"}),
            ],
        )
