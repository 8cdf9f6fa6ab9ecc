import os
import re
import signal
import subprocess

import httpx

from tests.server import PEEKPROOF


def test_it_reaches_its_verdicts_and_leaves_nothing_behind(tmp_path):
    settings = {"TMPDIR": str(tmp_path), "PEEKPROOF_DATABASE_URL": "sqlite:///real.db"}
    done = subprocess.run(
        [PEEKPROOF, "demo"],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert dict(re.findall(r"^(\S+): (\w+)$", done.stdout, re.M)) == {
        "one-page-checkout": "Better",
        "bigger-banner": "Futile",
        "a-a-test": "Inconclusive",
        "broken-redirect": "Invalid",
        "model-upgrade": "Better",
        "free-shipping": "Better",
        "new-payment-form": "Alarm",
    }
    assert "Rolled out: everyone is now served free." in done.stdout
    assert "predates" not in done.stdout
    assert not list(tmp_path.iterdir())


def test_its_link_opens_the_dashboard_until_ctrl_c(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    command = [PEEKPROOF, "demo", "--wait"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as demo:
        try:
            link = demo.stdout.readline().split()[-1]
            assert "broken-redirect" in httpx.get(link, follow_redirects=True).text
            demo.send_signal(signal.SIGINT)
            assert demo.wait(30) == 0
        finally:
            demo.kill()
    assert not list(tmp_path.iterdir())
