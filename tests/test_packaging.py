"""The package as a user installs it. Its dependencies come from the environment that runs the tests."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.kit import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_copy_runs_the_demo_outside_the_checkout(tmp_path, source):
    if source == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    elif not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    origin = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site := tmp_path / "site", origin], check=True)
    assert len(list(site.glob("swarm*/py.typed"))) == 4
    # Without the site module, the editable install's path file is not read, so only the installed copy can be found.
    environment = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{sysconfig.get_path('purelib')}"}
    for arguments in (["demo", "Refund order 1042", "--trace", "t.jsonl"], ["trace", "t.jsonl", "--html", "t.html"]):
        subprocess.run(
            [sys.executable, "-S", site / "bin/swarm", *arguments], cwd=tmp_path, env=environment, check=True
        )
    assert "refunded $39.90" in (tmp_path / "t.html").read_text()
