"""`swarm check`."""

import asyncio
from typing import Annotated

from cyclopts import Parameter

from swarm import check as checks
from swarm.cli import loading
from swarm.cli.options import BaseUrl, Dollars, Json, Rates
from swarm.cli.terminal import announce, say, say_json

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "yellow"}
_NOT_PROVEN = 1


def check(
    model: str,
    /,
    *,
    base_url: BaseUrl = None,
    price: Rates = None,
    max_output_tokens: Annotated[int | None, Parameter(help="The output cap of each call.")] = None,
    spend: Annotated[Dollars, Parameter(help="Dollars for the whole check. The default is 0.10.")] = None,
    json: Json = False,
) -> int:
    """Try a model's endpoint under a small budget, and say what to set for whatever fails.

    MODEL is provider:name, or file.py:attribute for a model that you have built with other options.
    """
    chosen = loading.model(model, base_url=base_url, price=price, max_output_tokens=max_output_tokens)
    trial = checks.Check(chosen, spend)
    limits = f"{checks.CALLS} calls and {checks.TOKENS:,} tokens"
    if trial.spend is None:
        plan = f"Checking {trial.name} within {limits}. Its price is not known, so no limit in dollars applies."
    else:
        plan = f"Checking {trial.name} within ${trial.spend}, {limits}."
    announce(plan, aside=json)
    findings = asyncio.run(_follow(trial, quiet=json))
    used = trial.used
    if json:
        usage = {"calls": used.calls, "tokens": used.tokens, "spend": used.spend}
        say_json({"model": trial.name, "findings": findings, "usage": usage})
    else:
        cost = "" if trial.spend is None else f"${used.spend:.4f}, "
        say((f"Used {cost}{used.calls} calls and {used.tokens:,} tokens.", "dim"))
    return 0 if all(finding.verdict == "passed" for finding in findings) else _NOT_PROVEN


async def _follow(trial: checks.Check, *, quiet: bool) -> list[checks.Finding]:
    findings = []
    async for finding in trial.findings():
        findings.append(finding)
        if not quiet:
            say((f"{finding.verdict:<8}", _STYLES[finding.verdict]), f"{finding.probe:<12} ", finding.detail)
            if finding.advice:
                say(finding.advice, indent=21)
    return findings
