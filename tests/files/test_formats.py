import gzip
import io
import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from peekproof.errors import InvalidInputError, TooLargeError
from peekproof.files.compare import compare, compare_tables
from peekproof.files.formats import zipfile
from peekproof.files.opener import File
from tests.files.test_frames import CSV, events, typed
from tests.files.test_questions import INPUTS, P, answered, long, question, wide

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=2, date_format="iso"),
    "pandas": lambda frame, path: frame.to_json(path),
    "by_index": lambda frame, path: frame.to_json(path, orient="index"),
    "split": lambda frame, path: frame.to_json(path, orient="split"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
}


def saved(frame, kind, folder, zipped=False):
    WRITERS[kind](frame, path := folder / f"table [1]*.{kind}")
    if zipped:
        path.write_bytes(gzip.compress(path.read_bytes()))
    return path


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_comparison(kind, zipped, tmp_path):
    for frame in (wide(), long()):
        assert compare(saved(frame, kind, tmp_path, zipped)) == compare(frame)


@pytest.mark.filterwarnings("ignore:The default.*epoch")
@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind != "csv"])
def test_every_format_gives_the_same_events(kind, tmp_path):
    frame = typed().assign(time=lambda f: f.time.dt.tz_convert(None)) if kind == "xlsx" else typed()
    if kind != "parquet":
        frame["spend"] = [0.1, 1.234, None]
    assert events(saved(frame, kind, tmp_path)) == events(CSV)


def test_json_by_column_is_no_event_and_keeps_its_index():
    frame = pd.DataFrame({"unit": [7, 8], "variant": ["green", "control"]})
    assert events(frame.to_json().encode()) == events(frame)
    frame = wide().set_index("q" + wide()["id"].astype(str))[["old", "new"]].rename_axis(None)
    assert compare(frame.to_json().encode()) == compare(frame.to_csv().encode())
    with pytest.raises(InvalidInputError, match="Write the JSON as records"):
        compare(frame.to_json(orient="values").encode())
    assert "What are they?" in question(frame[:20].to_json(orient="index").encode()).detail
    frame = pd.concat([frame.add_suffix(end, axis=0) for end in "abcd"])
    assert compare(frame.to_json(orient="index").encode()) == compare(frame.to_csv().encode())


@pytest.mark.parametrize("name", ["scores.parquet", "scores.xlsx"])
def test_files_from_other_writers(name):
    result = compare(INPUTS / name)
    assert (result.difference.estimate, result.p_value) == approx((0.0281, 0.000488), rel=0.005)


def test_parquet_names_stay_text_and_nested_fields_are_columns(tmp_path):
    name = """x"); COPY (SELECT 1) TO 'out'; --"""
    frame = pd.DataFrame({"m": [{name: 1, "b": 3}, {name: 2, "b": 5}]})
    result = compare(saved(frame, "parquet", tmp_path), direction="increase")
    assert [(entry.name, entry.mean) for entry in result.entries] == [
        (f"m.{name}", 1.5),
        ("m.b", 4),
    ]


@pytest.mark.parametrize("kind", ["parquet", "xlsx", "json"])
def test_a_file_that_is_cut_short_is_refused(kind, tmp_path):
    with pytest.raises(InvalidInputError, match=r"cannot be read|damaged|not valid JSON"):
        compare(saved(wide(), kind, tmp_path).read_bytes()[:-40])


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_an_upload_cannot_unpack_past_its_limit(kind, tmp_path):
    frame = pd.DataFrame({"old": [0] * 400, "new": 1, "text": "x" * 1000})
    content = saved(frame, kind, tmp_path, zipped=kind == "csv").read_bytes()
    assert len(content) < 20_000
    with pytest.raises(TooLargeError):
        compare_tables(File(content, limit=100_000))


def test_a_workbook_with_several_sheets_asks():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    other = book.create_sheet("Costs")
    for row in (["model", "usd"], ["old", 3]):
        other.append(row)
    scores = book.create_sheet("Scores")
    for row in [["id", "old", "new"], *wide().to_numpy().tolist()]:
        scores.append(row)
    book.save(content)
    assert len(question(content.getvalue()).readings) == 2
    assert answered(content.getvalue(), {"sheet": "Scores"}).p_value == P


def test_a_file_for_each_model_is_joined_on_the_item(tmp_path):
    result = compare([INPUTS / "samples-old.jsonl", INPUTS / "samples-new.jsonl"])
    assert (result.control, result.difference.estimate, result.p_value) == ("old", approx(0.4), P)
    old, new = tmp_path / "gpt-4.0.csv", tmp_path / "gpt-4.1.csv"
    wide()[["id", "old"]].to_csv(old, index=False, header=["id", "score"])
    wide()[["new", "id"]][::-1].to_csv(new, index=False, header=["Score", "ID"], sep=";")
    result = compare([old, new])
    assert (result.treatment, result.p_value) == ("gpt-4.1", P)


def test_files_with_no_items_ask_and_a_fault_names_its_file(tmp_path):
    paths = [tmp_path / "old.csv", tmp_path / "new.csv"]
    for path in paths:
        wide()[[path.stem]].to_csv(path, index=False, header=["score"])
    assert answered(paths, {"item": "@row"}).p_value == P
    paths[1].write_text("score\n1\noops\n")
    with pytest.raises(InvalidInputError, match=r"new\.csv: Column 'score'"):
        compare(paths)


def lines(records):
    return "\n".join(map(json.dumps, records))


def test_lm_evaluation_harness(tmp_path):
    for model in ("old", "new"):
        for task, part in (("sums", wide()[:30]), ("riddles", wide()[30:])):
            samples = (
                {
                    "doc_id": number,
                    "doc": {"question": f"{task} {number}", "id": "x", "level": number % 3},
                    "target": "ABCD"[number % 4],
                    "resps": [["A"]],
                    "filter": name,
                    "metrics": ["exact_match", "f1", "bleu"],
                    "exact_match": float(score if name == "strict-match" else 1),
                    "f1": 0.5,
                    "bleu": ["a", "b"],
                }
                for name in ("strict-match", "flexible-extract")
                for number, score in enumerate(part[model])
            )
            (folder := tmp_path / f"org__{model}").mkdir(exist_ok=True)
            (folder / f"samples_{task}_2026-03-01T10-00-00.123.jsonl").write_text(lines(samples))
            (folder / "results_2026-03-01T10-00-00.123.json").write_text("{}")
    answers = {"score": "exact_match"}, {"where": ["filter=strict-match"]}
    result = answered(tmp_path, *answers, control="org__old")
    assert (result.treatment, result.entries[0].n, result.p_value) == ("org__new", 60, P)


def harness_log(folder, model, task, samples):
    (folder / model).mkdir(exist_ok=True)
    (folder / model / f"samples_{task}_2026-03-01T10-00-00.1.jsonl").write_text(lines(samples))


def test_older_harness_logs_name_neither_metrics_nor_filters(tmp_path):
    for model in ("old", "new"):
        samples = (
            {"doc_id": n, "doc": {"level": 3}, "target": 2, "filtered_resps": ["4"], "acc": score}
            for scores in (wide()[model], [1] * 60)
            for n, score in enumerate(scores)
        )
        harness_log(tmp_path, model, "sums", samples)
    result = answered(tmp_path, {"where": ["filter=#1"]}, control="old")
    assert (result.treatment, result.verdict, result.p_value) == ("new", "better", P)


def test_the_harness_logs_a_likelihood_as_perplexity_and_tasks_differ_in_metrics(tmp_path):
    for model, likelihood in (("old", -5.0), ("new", -2.0)):
        for task, metric in (("cloze", "perplexity"), ("sums", "acc")):
            samples = (
                {"doc_id": n, "metrics": [metric], metric: likelihood * (1 + n / 40)}
                for n in range(40)
            )
            harness_log(tmp_path, model, task, samples)
    answers = {"score": "log_perplexity"}, {"direction": "decrease"}, {"where": ["dataset!=sums"]}
    result = answered(tmp_path, *answers, control="old")
    assert (result.verdict, result.entries[0].n) == ("better", 40)


def test_uploaded_harness_logs_have_no_folders_and_are_told_apart_by_their_runs():
    files = [
        File(
            lines({"doc_id": n, "metrics": ["acc"], "acc": x} for n, x in enumerate(part)).encode(),
            f"samples_{task}_2026-03-0{day}T10-00-00.1.jsonl",
        )
        for day, model in enumerate(["old", "new"], 1)
        for task, part in (("sums", wide()[model][:30]), ("riddles", wide()[model][30:]))
    ]
    result = compare(files)
    assert (result.treatment, result.p_value) == ("run 2026-03-02T10-00-00.1", P)


def inspect_log(folder, model, kind, errors=()):
    header = {"version": 2, "status": "success", "eval": {"model": f"lab/{model}", "task": "quiz"}}
    samples = [
        {"id": number, "epoch": epoch, "input": "?", "target": "A"}
        | (
            {"error": {"message": "timed out"}, "scores": {}}
            if (number, epoch) in errors
            else {"scores": {"model_graded_qa": {"value": "C" if score else "PI"[epoch - 1]}}}
        )
        for epoch in (1, 2)
        for number, score in enumerate(wide()[model])
    ]
    path = folder / f"{model}.{kind}"
    if kind == "json":
        path.write_text(json.dumps(header | {"samples": samples}, indent=2))
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
            archive.writestr("header.json", json.dumps(header))
            archive.writestr("summaries.json", json.dumps(samples))
    return path


@pytest.mark.parametrize("kind", ["json", "eval"])
def test_inspect_averages_epochs_and_names_errors(kind, tmp_path):
    old = inspect_log(tmp_path, "old", kind)
    result = compare([old, inspect_log(tmp_path, "new", kind)])
    assert [(e.name, e.n, e.mean) for e in result.entries] == [
        ("lab/old", 60, approx(0.4 + 0.6 / 4)),
        ("lab/new", 60, approx(0.6 + 0.4 / 4)),
    ]
    logs = [old, inspect_log(tmp_path, "new", kind, errors=[(0, 1)])]
    assert f"new.{kind}, sample 1 (item '0')" in question(logs).detail
    assert answered(logs, {"missing": "drop"}).entries == result.entries


def test_two_runs_of_one_model_are_not_averaged_unasked(tmp_path):
    for day, model in enumerate(["old", "new", "new"], 1):
        inspect_log(tmp_path, model, "json").rename(tmp_path / f"2026-03-0{day}T10-00_quiz.json")
    assert "03T10-00_quiz.json, sample 1 scores the same" in question(tmp_path).detail
    assert [e.n for e in answered(tmp_path, {"repeat": ["@file"]}).entries] == [60, 60]
    assert len(answered(tmp_path, {"model": "@file"}).entries) == 3


@pytest.mark.parametrize("as_lines", [False, True])
def test_promptfoo_averages_repeats_and_takes_no_error_for_a_score(as_lines):
    results = [
        {
            "testIdx": 2 * number + repeat,
            "promptIdx": column,
            "provider": {"id": "lab:model", "label": ""},
            "testCase": {"vars": {"question": number}},
            "score": score,
            "success": bool(score),
            "failureReason": 1 - score,
            "latencyMs": 100 + number,
        }
        for column, model in enumerate(["old", "new"])
        for number, score in enumerate(wide()[model])
        for repeat in (0, 1)
    ]

    def log():
        return (
            lines(results) if as_lines else json.dumps({"results": {"results": results}})
        ).encode()

    result = compare(log())
    assert (result.treatment, result.entries[0].n, result.p_value) == ("lab:model, prompt 2", 60, P)
    results[0] |= {"score": 0, "failureReason": 2}
    assert answered(log(), {"missing": "drop"}).entries == result.entries


def test_a_folder_with_no_logs_is_refused():
    with pytest.raises(InvalidInputError, match="no evaluation logs"):
        compare(Path(__file__).parent)


@pytest.mark.parametrize("kind", ["json", "eval"])
def test_a_folder_of_inspect_logs_under_any_names(kind, tmp_path):
    logs = [inspect_log(tmp_path, model, kind) for model in ("new", "old")]
    (tmp_path / "logs.json").write_text(json.dumps({"old.json": {"eval": {"model": "lab/old"}}}))
    (tmp_path / "2026-03-01T10-00_notes.json").write_text("not JSON")
    assert compare(tmp_path) == compare(logs)


def test_a_long_inspect_log_is_known_by_its_start(tmp_path):
    for model in ("old", "new"):
        log = json.loads((path := inspect_log(tmp_path, model, "json")).read_text())
        log["eval"] = {"task": "quiz", "dataset": {"name": "é" * 50_000}} | log["eval"]
        path.write_text(json.dumps(log, ensure_ascii=False), encoding="utf-8")
    assert compare(tmp_path, control="lab/old").verdict == "better"
