"""Earlier releases, installed from this repository's history. They share the current code's dependencies."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.kit import ROOT, required
from tests.servers.processes import TOOLS, started

FIRST = "b101900"
SECOND = "2c5284b"


def installed(release):
    """The folder that makes `swarm` this release, if it comes first on PYTHONPATH."""
    folder = TOOLS / f"release-{release}"
    known = subprocess.run(["git", "cat-file", "-e", release], cwd=ROOT, capture_output=True).returncode == 0
    if known and not folder.exists():
        _install(release, folder)
    return required(folder, f"The release {release}, which needs the repository's whole history,")


def _install(release, folder):
    TOOLS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TOOLS) as temporary:
        target = Path(temporary, "release")
        source = f"git+{ROOT.as_uri()}@{release}"
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", target, source], check=True)
        target.rename(folder)


def python_of(release):
    """Starts Python with these arguments, in a process where `swarm` is the release."""
    path = installed(release)

    def start(*arguments, **options):
        environment = os.environ | {"PYTHONPATH": path, "OLD_RELEASE": "1"}
        return started([sys.executable, *arguments], env=environment, cwd=ROOT / "tests/upgrade", **options)

    with start("-c", "import swarm; print(swarm.__file__)", stdout=subprocess.PIPE, text=True) as probe:
        assert probe.stdout.read().startswith(path)
    return start
