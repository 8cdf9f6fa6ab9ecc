"""The logs of evaluation tools as long tables: lm-evaluation-harness, Inspect and promptfoo."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from pydantic_core import from_json, to_json

from peekproof.errors import InvalidInputError
from peekproof.files.json_table import Record, Records, RecordTable
from peekproof.files.opener import File
from peekproof.files.table import Table

_HARNESS_FILE = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.:-]+)\.jsonl(\.gz)?")
_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_PROMPTFOO_ERROR = 2
_START_BYTES = 2**16


def is_inspects(file: File) -> bool:
    """Goes by how it begins, since it may have any name, and a manifest may lie beside it."""
    with file.open() as source:
        start = source.read(_START_BYTES).decode("utf-8-sig", "ignore")
    try:
        begun = from_json(start, allow_partial=True)
    except ValueError:
        return False
    run = begun.get("eval") if isinstance(begun, dict) else None
    return isinstance(run, dict) and not run.keys().isdisjoint(("task", "model"))


def log_of_lines(records: Records, first: Record, name: str) -> Table | None:
    if "doc_id" in first and (isinstance(first.get("metrics"), list) or "filtered_resps" in first):
        return _table(lambda: _harness(records, PurePath(name)), "line")
    if {"testIdx", "promptIdx"} <= first.keys():
        return _table(lambda: _promptfoo(dict(records())), "line")
    return None


def log_of_document(log: Any) -> Table | None:
    match log:
        case {"eval": {"model": str()}}:
            table = _table(lambda: _inspect(log), "sample")
            if (status := log.get("status", "success")) != "success":
                table.notes = [f"The run of {log['eval']['model']} ended as {status!r:.20}."]
            return table
        case {"results": {"results": [{"promptIdx": _}, *_] as results}}:
            return _table(lambda: _promptfoo(dict(enumerate(results, 1))), "result")
    return None


def _table(records: Records, counted_in: str) -> Table:
    try:
        table = RecordTable(records, counted_in)
    except (KeyError, TypeError, AttributeError) as error:
        raise InvalidInputError(f"The log is not as its tool writes it: {error!r:.100}.") from None
    table.is_log = True
    return table


def _harness(records: Records, path: PurePath) -> Iterator[tuple[int, Record]]:
    """The model is the folder's name, or else the run's time. The task is in the file's name."""
    named = _HARNESS_FILE.fullmatch(path.name)
    known = {"model": path.parent.name or f"run {named[2]}", "dataset": named[1]} if named else {}
    seen: Counter[str] = Counter()
    for line, sample in records():
        # Older releases list no metrics, and repeat a document for each filter without naming it.
        doc = str(sample["doc_id"])
        seen[doc] += 1
        row = {"doc_id": doc, "filter": sample.get("filter", f"#{seen[doc]}")}
        metrics = sample.get("metrics") or [
            name
            for name, cell in sample.items()
            if isinstance(cell, int | float) and name not in (*row, "target")
        ]
        # A metric of the whole corpus, such as BLEU, leaves its inputs in place of a score.
        scores = {m: sample[m] for m in metrics if not isinstance(sample[m], list | dict)}
        if isinstance(scores.get("perplexity"), float):
            # What is logged under that name is the log-likelihood, of which more is better.
            scores["log_perplexity"] = -scores.pop("perplexity")
        yield line, known | row | scores


def _inspect(log: Record) -> Iterator[tuple[int, Record]]:
    if not log.get("samples"):
        raise InvalidInputError("The Inspect log has no samples: run it with samples logged.")
    known = {"model": log["eval"]["model"], "dataset": log["eval"].get("task")}
    for number, sample in enumerate(log["samples"], 1):
        scored = {} if sample.get("error") else sample.get("scores") or {}
        scores = {scorer: _graded(score["value"]) for scorer, score in scored.items()}
        yield number, scores | known | {"id": sample["id"], "repeat": sample.get("epoch")}


def _graded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _graded(inner) for name, inner in value.items()}
    return _GRADES.get(value, value) if isinstance(value, str) else value


def _promptfoo(results: dict[int, Record]) -> Iterator[tuple[int, Record]]:
    """Each column of its table, a provider with a prompt, is a model."""
    providers = {r["promptIdx"]: _provider(r["provider"]) for r in results.values()}
    shared = len(set(providers.values())) < len(providers)
    firsts: dict[bytes, int] = {}
    for number, result in sorted(results.items(), key=lambda pair: _cell(pair[1])):
        test, column = _cell(result)
        # A repeated test may have an index of its own, but it is the same question.
        if case := result.get("testCase") or result.get("vars"):
            test = firsts.setdefault(to_json(case), test)
        failed = result.get("failureReason") == _PROMPTFOO_ERROR
        scores = {name: None if failed else result.get(name) for name in ("score", "success")}
        model = f"{providers[column]}, prompt {column + 1}" if shared else providers[column]
        yield number, {"model": model, "id": test} | scores


def _cell(result: Record) -> tuple[int, int]:
    return result["testIdx"], result["promptIdx"]


def _provider(provider: Any) -> str:
    return str(provider if isinstance(provider, str) else provider.get("label") or provider["id"])
