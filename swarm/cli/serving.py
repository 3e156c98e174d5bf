"""`swarm serve`."""

import logging
import os
import sys
import threading
import webbrowser
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from swarm.cli import loading
from swarm.cli.options import Limits
from swarm.cli.terminal import say
from swarm.stores.addresses import MEMORY
from swarm.team import Swarm
from swarm_budgets import Budget, SwarmError

if TYPE_CHECKING:
    from swarm.serve import App

PORT = 8000
STORE = "swarm.db"


def serve(
    team: str,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = PORT,
    store: str | None = None,
    token: str | None = None,
    peer: bool = False,
    operator_token: str | None = None,
    callers_approve: bool = False,
    origin: list[str] | None = None,
    allow_host: list[str] | None = None,
    reveal: list[str] | None = None,
    reveal_state: list[str] | None = None,
    url: str | None = None,
    limits: Limits | None = None,
) -> None:
    """Serve a team to other agents, to front ends and to its operator, until SIGTERM or Ctrl-C.

    Args:
        team: A team, or an app made by swarm.serve.app, which then has all the settings but the address and the store.
        host: The address to listen on. Any but loopback needs a token.
        port: The port. 0 takes a free one.
        store: A SQLite file, a postgresql:// URL or :memory:. The default is the team's store, or else swarm.db.
        token: What callers must send as a bearer token. SWARM_TOKEN keeps it out of the list of processes.
        peer: The token's holders are other teams, which may send a contract and are told their runs' facts.
        operator_token: The token that opens the console, and may approve. Or set SWARM_OPERATOR_TOKEN.
        callers_approve: Let callers decide the approvals of their own runs.
        origin: A web origin whose pages may call the team, such as https://shop.example.
        allow_host: A host name that the server answers to, besides loopback's.
        reveal: A tool whose arguments and results front ends are shown.
        reveal_state: A key of ctx.state that front ends are shown.
        url: The address that the A2A card names, behind a proxy.
    """
    from swarm.serve import App, app

    options: dict[str, Any] = {
        "token": token,
        "peer": peer or None,
        "operator_token": operator_token,
        "origins": origin,
        "hosts": allow_host,
        "reveal": reveal,
        "reveal_state": reveal_state,
        "url": url,
    }
    if callers_approve:
        options["may_approve"] = lambda caller, pending: True
    if limits and limits != Limits():
        options["budget"] = limits.budget()
    options = {name: value for name, value in options.items() if value is not None}
    found = loading.attribute(team, as_it_is=(App,))
    if isinstance(found, Swarm):
        options.setdefault("token", os.environ.get("SWARM_TOKEN"))
        options.setdefault("operator_token", os.environ.get("SWARM_OPERATOR_TOKEN"))
        found = app(_kept(found, store), **options)
        if options["token"] and not options["operator_token"]:
            say(("Nobody can open the console, because SWARM_OPERATOR_TOKEN is not set.", "yellow"))
    elif not isinstance(found, App):
        raise SwarmError(f"{team} is a {type(found).__name__}. Name a Swarm, or what swarm.serve.app() returned.")
    elif options:
        given = ", ".join(options)
        raise SwarmError(f"{team} is an app, which has its own settings. Set {given} there, not on the command.")
    elif (kept := _kept(found.team, store)) is not found.team:
        found = replace(found, team=kept)
    _listen(found, host, port, opens_console=False)


def _kept(team: Swarm, store: str | None) -> Swarm:
    """A restart must not lose a thread's rules, or a call that waits for approval."""
    if store is None:
        return team.replace(store=STORE) if team.store is None else team
    return team.replace(store=None if store == MEMORY else store)


def show(team: Swarm, budget: Budget, port: int, examples: Sequence[str]) -> None:
    """Serve a team on this machine, and open its console."""
    from swarm.serve import app

    _listen(app(team, budget=budget, examples=examples), "127.0.0.1", port, opens_console=True)


def _listen(served: "App", host: str, port: int, *, opens_console: bool) -> None:
    from swarm.serve.listening import listen

    team = served.team

    def on_ready(address: str) -> None:
        say((f"Serving {team.name}. Ctrl-C stops it.", "bold"))
        say(f"A2A      {address}/", indent=2)
        say(f"AG-UI    {address}/ag-ui", indent=2)
        say(f"Console  {address}/console", indent=2)
        if served.authenticate is None:
            say(("No token is set: any program on this machine can use the team and its console.", "dim"))
        if team.store is None:
            say(("Runs are kept in memory, and go when they are old or the server stops.", "dim"))
        elif team.store == STORE:
            say((f"Runs are kept in {os.path.abspath(STORE)}. --store names another place.", "dim"))
        if opens_console and _has_screen():
            threading.Thread(target=webbrowser.open, args=(f"{address}/console",), daemon=True).start()

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    listen(served, host, port, on_ready)
    say("Stopped.")


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    if not sys.stdout.isatty():
        return False
    return sys.platform != "linux" or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))
