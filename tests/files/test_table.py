import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peekproof.errors import InvalidInputError
from peekproof.files import csv_table
from peekproof.files.cells import Cells
from peekproof.files.opener import File
from tests.files.reading import read_columns, tables_of

CLEAN = "name,old,new\na,1,2\nb,3,4\n"


def rows_of(text, expected=()):
    table = tables_of(text, expected)
    chunks = read_columns(text, {at: Cells() for at in range(len(table.header))}, expected)
    return table.header, [
        (line, *row)
        for lines, columns in chunks
        for line, *row in zip(lines, *columns, strict=True)
    ]


def refusal(text):
    with pytest.raises(InvalidInputError) as caught:
        rows_of(text)
    return f"{caught.value.detail} {caught.value.faults}"


@pytest.mark.parametrize("expected", [(), ("NAME", "new")])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n,,\n  \n"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "Results\n\n" + CLEAN,
        "Results,,\n,,\n" + CLEAN,
        "Results, March\n" + CLEAN.replace(",", ";"),
        "# Source: a, b, c\n# Exported: today\n" + CLEAN,
        ",Scores,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "```csv\n" + CLEAN + "```\n",
        '"name", "old", "new"\n"a", "1", "2"\n"b", "3", "4"\n',
        "name,old,new\na,1,2\nname,old,new\nb,3,4\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(text, expected):
    header, rows = rows_of(text, expected)
    assert header == ["name", "old", "new"]
    assert [row[1:] for row in rows] == [("a", "1", "2"), ("b", "3", "4")]


def test_decimal_commas_are_not_taken_for_separators():
    assert rows_of("a;b\n1,5;2,5\n3,5;4,5\n")[1][0] == (2, "1,5", "2,5")
    assert rows_of("score\n0,5\n0,7\n") == (["score"], [(2, "0,5"), (3, "0,7")])


def test_the_header_may_leave_an_index_column_unnamed():
    assert rows_of(",a,b\n0,1,2\n")[0] == ["Unnamed: 0", "a", "b"]


def test_a_row_of_values_is_never_taken_for_the_header():
    assert rows_of("# a,b\nTRUE,1e-5\n")[0] == ["# a", "b"]
    assert rows_of("a,2024\nyes,NA\n1,2\n")[0] == ["a", "2024"]


def test_lines_count_titles_empty_rows_and_breaks_inside_cells():
    _, rows = rows_of('Title\na,b\n1,"x\r\ny"\n\n' + "2,z\n" * 600)
    assert [row[0] for row in rows] == [3, *range(6, 606)]


def test_a_column_is_found_in_any_letter_case_unless_two_match():
    table = tables_of(b"Unit ,x,X,y,y\n")
    assert [table.find(name) for name in ("unit", "x", "X", "z")] == [0, 1, 2, None]
    with pytest.raises(InvalidInputError):
        table.find("y")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN + "c,5\n", ["line 4", "2 cells"]),
        (CLEAN + "c,5,6,5\n", ["line 4", "4 cells"]),
        (CLEAN + 'c,"5,6\nd,7,8\n', ["line 4", "quote"]),
        (CLEAN + "Total,4,6\n", ["line 4", "'Total'"]),
    ],
)
def test_a_broken_table_is_refused_with_its_line(text, words):
    assert all(word in refusal(text) for word in words)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_told_by_its_mark(encoding):
    table = tables_of("\ufeffunit\tcity\r\n1\tKöln\r\n".encode(encoding))
    assert (table.header, table.sample) == (["unit", "city"], [["1"], ["Köln"]])


@pytest.mark.parametrize("encoding", ["latin-1", "cp850"])
def test_other_encodings_are_refused(encoding):
    with pytest.raises(InvalidInputError, match="UTF-8"):
        tables_of("name\nÉva\n".encode(encoding))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.text(alphabet='a1,;\t"\n ').map(lambda x: f"<{x}>")] * 2), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("left", "right"), *rows])
    assert [row[1:] for row in rows_of(text.getvalue())[1]] == rows


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("odd", ["x,y", 'x,"y\n,z"', "x, y", " x,y", "", "a,b", "x,y,", "x,"])
def test_blocks_that_are_split_give_what_the_parser_gives(monkeypatch, odd, end):
    text = end.join(["a,b", *(odd if n % 17 == 5 else f"{n},{n} {n}" for n in range(100))])

    def rows():
        chunks = csv_table.CsvTable(File(text.encode())).chunks()
        return [row for lines, columns in chunks for row in zip(lines, *columns, strict=True)]

    monkeypatch.setattr(csv_table, "_BLOCK_CHARACTERS", 31)
    split = rows()
    monkeypatch.undo()
    monkeypatch.setattr(csv_table.CsvTable, "_split", lambda self, block: None)
    assert split == rows()
    assert split[-1] == (101 + 6 * odd.count("\n"), "99", "99 99")


def test_a_short_row_and_a_long_one_do_not_make_up_for_each_other():
    with pytest.raises(InvalidInputError) as caught:
        list(csv_table.CsvTable(File(b"a,b\n" + b"1,2\n" * 9 + b"3\n4,5,6\n")).chunks())
    assert caught.value.faults[0]["location"] == "line 11"
