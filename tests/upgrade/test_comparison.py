"""The first release leaves a comparison's folder, and the current code reads it but adds nothing."""

import json
import subprocess

from tests.kit import swarm


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_released_comparison_is_refused_with_the_way_out_and_stays_readable(old_python, tmp_path):
    workload = tmp_path / "cases.csv"
    workload.write_text("request\nWhere is order 1043?\n")
    out = tmp_path / "out"
    command = ["compare", "swarm.demo:stand_in_team", workload, "--out", out]
    with old_python("-m", "swarm", *command, stdout=subprocess.DEVNULL) as program:
        assert program.wait() == 0
    before = contents(out)

    refused = swarm(*command)
    assert (refused.returncode, "earlier release" in refused.stderr) == (2, True)
    assert contents(out) == before
    assert json.loads(swarm("trace", out, "--json").stdout)["runs"] == 3
    assert swarm("loss", out).returncode == 0
