"""The manual's examples run, and its reference leaves nothing out."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from tests.cli.reference import regenerated
from tests.server import PEEKPROOF, Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def run_examples(page, folder):
    """Runs the page's shell blocks against a first start, and returns the JSON replies."""
    script = "\n".join(re.findall(r"```sh\n(.*?)```", read(page), re.DOTALL))
    with Server("sqlite:///peekproof.db", folder, admin_key="") as server:
        done = subprocess.run(
            ["bash", "-ec", script.replace("http://127.0.0.1:8000", server.url)],
            cwd=folder,
            env=server.env | {"PATH": f"{Path(PEEKPROOF).parent}:{server.env['PATH']}"},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    replies = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    assert [reply for reply in replies if reply.get("errors") or "title" in reply] == []
    return replies


def test_the_readme_goes_from_registration_to_the_verdict_that_it_shows(tmp_path):
    status = run_examples("README.md", tmp_path)[-1]
    assert (status["verdict"], status["winner"]) == ("better", "green")
    assert status["summary"] in read("README.md")


def test_the_guide_runs(tmp_path):
    replies = run_examples("docs/guide.md", tmp_path)
    bought, revenue = next(reply for reply in replies if "results" in reply)["results"]
    assert (bought["control"]["mean"], bought["treatment"]["mean"]) == (0, 1)
    assert revenue["treatment"]["mean"] == 30
    assert replies[-1]["state"] == "archived"


def test_the_command_reference_is_up_to_date():
    assert read("docs/cli.md") == regenerated(read("docs/cli.md")), "Run `make docs`."


def test_every_route_is_documented(server):
    manual = "".join(map(read, PAGES))
    assert [
        path for path in server.client.get("/openapi.json").json()["paths"] if path not in manual
    ] == []


def test_every_field_of_a_registration_is_documented():
    fields = [*Registration.model_fields, *Metric.model_fields]
    assert [field for field in fields if f"`{field}`" not in read("docs/api.md")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(linked), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
