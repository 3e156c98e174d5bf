"""The `swarm` command.

A command is a function: cyclopts reads its options from the signature and its help from the docstring. It returns its
exit code, or nothing for 0, and raises `SwarmError` for a mistake. It decides nothing that Python users would want too,
so that lives in the layers below. All that it prints goes through `terminal`, where a model's words stay text.
"""

import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from swarm.cli import (
    allowances,
    chat,
    checking,
    comparing,
    conversations,
    demo,
    explaining,
    operating,
    routing,
    running,
    runs,
    serving,
    tau,
)
from swarm.cli.terminal import complain
from swarm_budgets import SwarmError

MISTAKE = 2

app = App(
    name="swarm",
    help="Run, explain and compare teams of agents. TEAM is module:attribute or file.py:attribute.",
    version=lambda: version("peer-swarm"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for _command in (
    demo.demo, running.run, chat.chat, serving.serve, running.worker, running.mcp, explaining.trace, explaining.loss,
    explaining.graph, routing.router, comparing.compare, comparing.bench, tau.tau, checking.check,
    operating.costs, operating.erase,
):  # fmt: skip
    app.command(_command)
app.command(runs.app)
app.command(conversations.app)
app.command(allowances.allowances)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(app(arguments, exit_on_error=False) or 0)
    except CycloptsError:  # it has printed the message
        return MISTAKE
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (SwarmError, OSError) as error:
        complain(str(error))
        return MISTAKE
