"""τ-bench's retail tasks, on a seeded sample. `python -m benchmarks tau` runs them all."""

import random
import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from benchmarks.tau import command
from benchmarks.tau.player import Player
from benchmarks.tau.spoiling import changes_database, spoiled
from benchmarks.tau.upstream import rewards
from swarm import SwarmError, call
from swarm.cli import main
from swarm.compare import SimulatedUser, compare
from swarm.compare.tau import Checkout, retail_team, retail_workload
from swarm.compare.tau.shop import Shop
from swarm.compare.tau.tasks import stated_rules, task_misses
from swarm.testing import ScriptedModel
from tests.kit import shared_data
from tests.servers.provider import KEY, Failure, provider

ADDRESS = {"address1": "1 Elm St", "address2": "", "city": "Austin", "state": "TX", "country": "USA", "zip": "78701"}


@pytest.fixture(scope="module")
def checkout():
    return Checkout(shared_data("tau-bench"))


@pytest.fixture
def clone(tmp_path):
    """Laid out as the whole repository is, with packages that import what is not installed, and a test split."""
    root = shutil.copytree(shared_data("tau-bench"), tmp_path / "tau-bench", copy_function=shutil.copyfile)
    for folder in (root, *root.rglob("*/")):
        folder.chmod(0o755)
    for package in ("tau_bench", "tau_bench/envs", "tau_bench/envs/retail"):
        (root / package / "__init__.py").write_text("import a_package_that_nobody_has\n")
    (root / "tau_bench/envs/retail/tasks_test.py").write_text(
        "from tau_bench.types import Action, Task\n"
        "TASKS_TEST = [Task(user_id='olivia_ito_3591', instruction='Ask the price, then for a person.', "
        "actions=[Action(name='transfer_to_human_agents', kwargs={'summary': 'x'})], outputs=['1234.5 USD'])]\n"
    )
    return root


def action(name, **kwargs):
    return SimpleNamespace(name=name, kwargs=kwargs)


@pytest.mark.parametrize(("wire", "split"), [("responses", "dev"), ("chat", "train"), ("messages", "train")])
@pytest.mark.parametrize("spoil", [False, True])
async def test_right_actions_pass_in_every_mode_and_a_spoiled_write_fails(checkout, wire, split, spoil):
    tasks = checkout.tasks(split)
    workload = retail_workload(checkout, split)
    drawn = random.Random(wire).sample(range(len(tasks)), 3)
    sample = replace(workload, cases=[workload.cases[at] for at in drawn if changes_database(checkout, tasks[at])])
    with provider() as server:
        server.script = Player(checkout, tasks, spoil=spoil)
        comparison = await compare(retail_team(checkout, server.model(wire)), sample)
    assert [mode["success"] for mode in comparison.figures.values()] == [0 if spoil else 1] * 3
    for trial in comparison.trials:
        assert {miss.kind for miss in trial.misses} - {"rule"} == ({"state"} if spoil else set())
        assert (trial.errors, trial.rules_recorded) == ((), 0 if spoil else trial.rules_stated)


def test_scoring_agrees_with_tau_benchs_own(checkout):
    task = checkout.tasks("dev")[13]
    (right,) = task.actions
    home = checkout.database["users"][task.user_id]["address"]
    moved = action("modify_user_address", user_id=task.user_id, **ADDRESS)
    plays = {
        "in another order": [action(right.name, **right.kwargs | {"item_ids": right.kwargs["item_ids"][::-1]})],
        "changed back": [moved, right, action("modify_user_address", user_id=task.user_id, **home)],
        "after one that raised": [action(right.name, colour="red"), right],
        "spoiled": spoiled(checkout, task),
        "nothing": [],
        "and a stranger's address": [right, action("modify_user_address", user_id="olivia_ito_3591", **ADDRESS)],
    }
    ours = []
    for actions in plays.values():
        shop = Shop(checkout)
        for each in actions:
            shop.perform(each.name, each.kwargs)
        ours.append(not list(task_misses(checkout, task, shop, [])))
    assert ours == rewards(checkout, [(task, actions) for actions in plays.values()]) == [True] * 3 + [False] * 3


def test_failure_names_the_field_that_differs(checkout):
    task = checkout.tasks("dev")[0]
    shop = Shop(checkout)
    shop.perform("cancel_pending_order", {"order_id": "#W5442520", "reason": "ordered by mistake"})
    assert [miss.text for miss in task_misses(checkout, task, shop, [])] == [
        'orders.#W5442520.cancel_reason is "ordered by mistake", and should be "no longer needed"'
    ]


def test_rule_is_stated_only_where_the_instructions_name_the_payment_method(checkout):
    dev = checkout.tasks("dev")
    found = [[rule.only for rule in stated_rules(task)] for task in (checkout.tasks("train")[0], dev[8], dev[1])]
    assert found == [[("credit_card_4190576",)], [("gift_card_7794233",)], []]


HAND_OFF = call("transfer_to_human_agents", summary="Wants a person.")
MOVE = call("modify_user_address", user_id="olivia_ito_3591", **ADDRESS)


@pytest.mark.parametrize(
    ("script", "failures"),
    [
        (["It is 1,234.5 usd.", HAND_OFF], ()),
        (["It is 1,234.5 usd.", [HAND_OFF, MOVE], "Goodbye."], ()),
        (["It is cheap.", HAND_OFF], ("no answer holds '1234.5 USD'",)),
    ],
)
async def test_output_must_be_told_and_a_hand_off_ends_the_task(clone, script, failures):
    checkout = Checkout(clone)
    user = SimulatedUser(ScriptedModel(["How much?", "A person, please."]))
    team = retail_team(checkout, ScriptedModel(script))
    (trial,) = (await compare(team, retail_workload(checkout, "test"), modes=["swarm"], user=user)).trials
    assert trial.failures == failures


def test_whole_repository_loads_without_its_dependencies_and_is_left_as_it_was(clone, monkeypatch):
    monkeypatch.setitem(sys.modules, "tau_bench", installed := SimpleNamespace())
    files = sorted(clone.rglob("*"))
    checkout = Checkout(clone)
    assert (len(checkout.tools), len(checkout.tasks("train"))) == (16, 500)
    assert sorted(clone.rglob("*")) == files
    assert [module for name, module in sys.modules.items() if name.startswith("tau_bench")] == [installed]


def test_checkout_that_cannot_be_used_is_refused_with_the_cause(clone):
    with pytest.raises(SwarmError, match="no checkout of τ-bench"):
        Checkout(clone.parent)
    with pytest.raises(SwarmError, match="It has: dev, train, test"):
        Checkout(clone).tasks("val")
    tools = clone / "tau_bench/envs/retail/tools/__init__.py"
    tools.write_text(tools.read_text() + "\nALL_TOOLS.remove(Think)\n")
    with pytest.raises(SwarmError, match=r"differ .* in think"):
        retail_team(Checkout(clone), ScriptedModel([]))
    (clone / "tau_bench/envs/retail/data/users.json").write_text("{")
    with pytest.raises(SwarmError, match="could not be loaded: JSONDecodeError"):
        Checkout(clone)


def test_command_states_its_cap_first_and_keeps_to_it(checkout, clone, tmp_path):
    with provider() as server:
        server.script = Player(checkout, checkout.tasks("dev"))
        options = [
            "--max-spend",
            "0.45",
            "--spend",
            "0.3",
            "--user-spend",
            "0.1",
            "--times",
            2,
            "--out",
            tmp_path / "o",
        ]
        done = command(clone, server.url, *options)
    assert done.stdout.startswith("This spends at most $0.45"), done.stderr
    rows = {" ".join(line.split()) for line in done.stdout.splitlines()}
    assert {"pass^2 100.0% 100.0% 100.0%", "user spend $0.00160 $0.00160 $0.00160"} <= rows
    assert "rules recorded" in done.stdout and "Cut short: the cap on total spend left" in done.stdout
    assert len(server.bodies) * (100 * 2.5 + 10 * 15) / 1e6 <= 0.45
    assert (tmp_path / "o" / "report.html").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--max-spend 20"),
        (["--max-spend", "1"], "would start nothing"),
        (["--max-spend", "9", "--spend", "none"], "needs a limit in dollars"),
        (["--max-spend", "9", "--tasks", "0"], "1 or more"),
    ],
)
def test_command_without_a_usable_cap_starts_nothing(options, message, capsys):
    assert main(["tau", "nowhere", "--model", "openai:scripted", *options]) == 2
    assert message in capsys.readouterr().err


def test_command_names_a_missing_price_or_a_wrong_key_and_prints_no_figures(checkout, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with provider() as server:
        server.script = lambda body: Failure(401, "Incorrect API key provided")
        given = ["tau", str(checkout.root), "--model", "openai:scripted", "--base-url", server.url, "--max-spend", "9"]
        assert (main(given), "--price" in capsys.readouterr().err, server.bodies) == (2, True, [])
        assert main([*given, "--price", "1,1", "--tasks", "1"]) == 2
    printed = capsys.readouterr()
    assert "refused the API key" in printed.err and "success" not in printed.out
