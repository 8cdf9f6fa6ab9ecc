"""Changes a copy of the package as releases do, and opens old records with it."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

NEW_CHECK = """
def with_another_check(checks):
    return lambda *a, **k: [*checks(*a, **k), Check(check="novel", state="warn", detail="New.")]

checks_of = with_another_check(checks_of)
"""
RETUNED = """
RELEASED = TUNING
TUNING = structs.replace(
    TUNING,
    version=TUNING.version + 1,
    alpha_shape=TUNING.alpha_shape._replace(watching=0.5),
    beta_shape=TUNING.beta_shape._replace(watching=0.5),
    health=HealthLimits(late_fail_one_in=1000),
)
"""
NOTED = """
from peekproof.design.rule import RELEASED
_TUNINGS[RELEASED.version], _DEFAULTS[RELEASED.version] = RELEASED, {"min_duration": "auto"}
"""
# Shows that a new experiment has every change, and then runs the tests of the old ones.
CHECK = """
import sys, pytest
from peekproof.design.registration import Registration
from peekproof.engine.engine import Engine
from peekproof.engine.work import new_experiment
from peekproof.planning.plan import freeze
from tests.live import plan

new = new_experiment(*freeze(Registration.model_validate(plan())), 0)
status = Engine(new).status
assert new.registration.metrics[0].novelty is new.rule.novelty is None
assert (status.novelties, status.health[-1].check) == ([], "novel")
assert (new.rule.primary.shape.watching, new.registration.min_duration) == (0.5, "P7D")
kept = "not postgresql and (open_and_go_on or still_verify or accepted_again)"
sys.exit(pytest.main(["tests/released/test_busy.py", "-qxk", kept, *sys.argv[1:]]))
"""


def edit(path, change):
    module = ast.parse(path.read_text(encoding="utf-8"))
    change(module.body)
    path.write_text(ast.unparse(module), encoding="utf-8")


def named(body, name):
    return next(node for node in body if getattr(node, "name", None) == name)


def add_field(name, field):
    return lambda body: named(body, name).body.extend(ast.parse(field).body)


def retune(body):
    at = next(at for at, node in enumerate(body) if ast.unparse(node).startswith("TUNING ="))
    body[at + 1 : at + 1] = ast.parse(RETUNED).body


def change_a_default(body):
    fields = named(body, "Design").body
    next(f for f in fields if ast.unparse(f).startswith("min_duration:")).value = ast.Constant(
        "P7D"
    )


def test_old_records_outlive_new_fields_checks_boundaries_and_defaults(tmp_path):
    for folder in ("app", "migrations"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.pyc"))
    package = tmp_path / "app" / "peekproof"
    edit(package / "design/metric.py", add_field("Metric", "novelty: float | None = None"))
    edit(package / "verdicts/status.py", add_field("Status", "novelties: list[str] = []"))
    edit(package / "health/grading.py", lambda body: body.extend(ast.parse(NEW_CHECK).body))
    edit(package / "design/rule.py", add_field("Rule", "novelty: float | None = None"))
    edit(package / "design/rule.py", retune)
    edit(package / "design/registration.py", change_a_default)
    edit(package / "design/older.py", lambda body: body.extend(ast.parse(NOTED).body))
    done = subprocess.run(
        [sys.executable, "-c", CHECK, f"--basetemp={tmp_path / 'tests'}", "-pno:cacheprovider"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(package.parent)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
