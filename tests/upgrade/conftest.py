"""Earlier releases, installed from this repository's history. They share the current code's dependencies."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.kit import ROOT, required
from tests.servers.processes import TOOLS, started

FIRST = "b101900"
SECOND = "2c5284b"


def install(release, folder):
    TOOLS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TOOLS) as temporary:
        target = Path(temporary, "release")
        source = f"git+{ROOT.as_uri()}@{release}"
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", target, source], check=True)
        target.rename(folder)


@pytest.fixture(scope="session")
def old_python():
    return python_of(FIRST)


@pytest.fixture(scope="session")
def second_python():
    return python_of(SECOND)


def python_of(release):
    """Starts Python with these arguments, in a process where `swarm` is the release."""
    folder = TOOLS / f"release-{release}"
    known = subprocess.run(["git", "cat-file", "-e", release], cwd=ROOT, capture_output=True).returncode == 0
    if known and not folder.exists():
        install(release, folder)
    path = required(folder, f"The release {release}, which needs the repository's whole history,")

    def start(*arguments, **options):
        environment = os.environ | {"PYTHONPATH": path, "OLD_RELEASE": "1"}
        return started([sys.executable, *arguments], env=environment, cwd=Path(__file__).parent, **options)

    with start("-c", "import swarm; print(swarm.__file__)", stdout=subprocess.PIPE, text=True) as probe:
        assert probe.stdout.read().startswith(path)
    return start
