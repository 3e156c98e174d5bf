"""Whether `swarm tau` scores as it should: right actions always pass, and a spoiled write never does.

The command runs as a user would run it, through the OpenAI SDK to a server on loopback. The model there is scripted,
and knows each task's actions, so this says nothing about real models.
"""

import json
import os
import subprocess
import sys
from collections import deque
from pathlib import Path

from benchmarks.tables import table
from benchmarks.tau.player import Player
from benchmarks.tau.spoiling import changes_database, spoiled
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


def trials(checkout, split, *, spoil):
    with provider() as server:
        server.bodies = deque(maxlen=1)
        server.script = Player(checkout, checkout.tasks(split), spoil=spoil)
        done = command(checkout.root, server.url, "--split", split, "--times", 1, "--max-spend", 100, "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["not_run"] == 0
    return report["trials"]


def shares(found, count, out_of=lambda trial: 1):
    by_mode = ([trial for trial in found if trial["key"]["mode"] == mode] for mode in MODES)
    return [f"{sum(map(count, each))} of {sum(map(out_of, each))}" for each in by_mode]


def failed_for_its_write(trial):
    """The database differs, and nothing else is wrong but that the write may have broken a stated rule."""
    return {miss["kind"] for miss in trial["misses"]} - {"rule"} == {"state"}


def measure(checkout, split):
    tasks = checkout.tasks(split)
    changing = {f"{split}-{number}" for number, task in enumerate(tasks) if changes_database(checkout, task)}
    right = trials(checkout, split, spoil=False)
    wrong = [trial for trial in trials(checkout, split, spoil=True) if trial["key"]["case"] in changing]
    sample = tasks[:CHECKED_UPSTREAM]
    theirs = rewards(checkout, [(task, task.actions) for task in sample])
    theirs += rewards(checkout, [(task, spoiled(checkout, task)) for task in sample])
    failed = {trial["key"]["case"] for trial in wrong if not trial["passed"]}
    ours = [True] * len(sample) + [f"{split}-{number}" not in failed for number in range(len(sample))]
    rows = [
        ["Right actions: passed", *shares(right, lambda trial: trial["passed"])],
        ["Right actions: rules recorded", *shares(right, lambda t: t["rules_recorded"], lambda t: t["rules_stated"])],
        ["One write spoiled: passed", *shares(wrong, lambda trial: trial["passed"])],
        ["One write spoiled: failed for that write", *shares(wrong, failed_for_its_write)],
    ]
    table(f"{len(tasks)} retail {split} tasks (scripted model)", ["", *MODES], rows)
    agreed = sum(one == other for one, other in zip(ours, theirs, strict=True))
    print(f"τ-bench's own scorer agrees on {agreed} of {len(ours)}.", flush=True)


def main():
    checkout = Checkout(FOLDER)
    for split in ("dev", "train"):
        measure(checkout, split)
