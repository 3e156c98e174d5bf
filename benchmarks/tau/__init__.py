"""Whether `swarm tau` scores as it should: right actions always pass, and a spoiled write never does.

The command runs as a user would run it, through the OpenAI SDK to a server on loopback. The model there is scripted,
and knows each task's actions, so this says nothing about real models.
"""

import json
import operator
import os
import subprocess
import sys
from collections import deque
from itertools import compress
from pathlib import Path

from benchmarks.tables import table
from benchmarks.tau.player import Player
from benchmarks.tau.spoiling import changes_database, is_spoiled_unnoticed, spoiled
from benchmarks.tau.upstream import rewards
from swarm.compare.tau import Checkout
from tests.servers.provider import KEY, provider

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "tau-bench"
MODES = ("swarm", "supervised", "single")
CHECKED_UPSTREAM = 20  # tasks of each split, since τ-bench's own scorer takes a second for each


def command(folder, url, *options):
    """`swarm tau` on the server at `url`, in a process of its own."""
    model = ["--model", "openai:scripted", "--base-url", f"{url}/v1", "--price", "2.50,15"]
    arguments = [sys.executable, "-m", "swarm", "tau", folder, *model, *options]
    return subprocess.run(map(str, arguments), env=os.environ | {"OPENAI_API_KEY": KEY}, capture_output=True, text=True)


def trials(checkout, split, mode, *, spoil):
    """Each task's trial, in order."""
    options = ["--split", split, "--modes", mode, "--times", 1, "--max-spend", 100, "--json"]
    with provider() as server:
        server.bodies = deque(maxlen=1)
        server.script = Player(checkout, checkout.tasks(split), spoil=spoil)
        done = command(checkout.root, server.url, *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["trials"]


def failed_for_its_write(trial):
    """The database differs, and nothing else is wrong but that the write may have broken a stated rule."""
    return {miss["kind"] for miss in trial["misses"]} - {"rule"} == {"state"}


def share(verdicts):
    verdicts = list(verdicts)
    return f"{sum(verdicts)} of {len(verdicts)}"


def measure(checkout, split):
    tasks = checkout.tasks(split)
    changing = [changes_database(checkout, task) for task in tasks]
    sample = tasks[:CHECKED_UPSTREAM]
    plays = [(task, task.actions) for task in sample] + [(task, spoiled(checkout, task)) for task in sample]
    theirs = rewards(checkout, plays)
    columns = []
    for mode in MODES:
        right = trials(checkout, split, mode, spoil=False)
        tried = trials(checkout, split, mode, spoil=True)
        assert len(right) == len(tried) == len(tasks)
        wrong = list(compress(tried, changing))
        ours = [trial["passed"] for trial in (*right[: len(sample)], *tried[: len(sample)])]
        recorded = sum(trial["rules_recorded"] for trial in right)
        columns.append(
            {
                "Right actions: passed": share(trial["passed"] for trial in right),
                "Right actions: rules recorded": f"{recorded} of {sum(trial['rules_stated'] for trial in right)}",
                "One write spoiled: passed": share(trial["passed"] for trial in wrong),
                "One write spoiled: failed for that write": share(map(failed_for_its_write, wrong)),
                "τ-bench's own scorer agrees": share(map(operator.eq, ours, theirs)),
            }
        )
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    table(f"{len(tasks)} retail {split} tasks (scripted model)", ["", *MODES], rows)
    accepted = share(is_spoiled_unnoticed(checkout, task) for task in compress(tasks, changing))
    print(f"The shop accepts {accepted} spoiled writes.", flush=True)


def main():
    checkout = Checkout(FOLDER)
    for split in ("dev", "train"):
        measure(checkout, split)
