"""A comparison's figures and terms in words, for the page and the terminal alike."""

import re

from swarm.compare.reports.standings import COSTS, Win
from swarm.compare.reports.stats import Difference, Share
from swarm.explain.amounts import counted

SURENESS = (
    "Fairly sure: two equal modes would differ so much less than 1 time in 20. Very sure: less than 1 time in 1,000. "
    "Means are over the cases that both modes ran, each counted once, and brackets hold 95% intervals. Costs are "
    "compared only where both passed, so that giving up wins nothing. Where there is "
    "no clear difference, these cases cannot tell the modes apart, which does not make them equal."
)
_MEANINGS = {
    "runs": "Tries of a case. A whole conversation counts as one.",
    "success": "The share of runs that met every expectation of their case.",
    "pass^k": "The chance that {k} runs of one case all pass.",
    "violations": "Forbidden effects, and writes that broke a stated rule.",
    "hops": "Times that control passed between agents. A delegation takes two.",
    "calls": "Calls of a model.",
    "tokens": "Tokens sent to models and written by them.",
    "spend": "Dollars for the team's models and paid tools.",
    "seconds": "The team's time, compared only if each run had the machine to itself.",
    "repeats": "Calls and transfers made again with nothing learned in between.",
    "loss": "The share of what senders held that their receivers were neither shown nor able to recall.",
    "p50 seconds": "Half of the runs took at most this long.",
    "p95 seconds": "19 runs in 20 took at most this long.",
    "rules recorded": "The share of the cases' stated rules that reached the contract, where code enforces them.",
    "turns": "Messages of the user that the team answered.",
    "user tokens": "Tokens of the simulated user. No other figure includes them.",
    "user spend": "Dollars for the simulated user. No other figure includes them.",
    "any agent": "Every injected fault that struck.",
    "with a sender": "Another agent had passed it control, and may take it back.",
    "with no sender": "It goes first, as a supervisor does, so only a fallback model can save the run.",
    "never struck": "The run took another path. It is left out above.",
    "also met a real error": "Something else broke too. It is counted above.",
}
_SHARES = ("success", "pass^", "loss", "recovery", "rules recorded")


def meaning(term: str) -> str:
    """Empty for a word that is no term of the report's."""
    if match := re.fullmatch(r"pass\^(\d+)", term):
        return _MEANINGS["pass^k"].format(k=match[1])
    return _MEANINGS.get(term, "")


def figure(name: str, value: float | None, sign: str = "") -> str:
    """A value of the figure of this name. With `sign` "+", it always has a sign."""
    if value is None:
        return "–"
    if name.startswith(_SHARES):
        return f"{value:{sign}.1%}"
    if "spend" in name:
        return f"${value:{sign},.5f}".replace("$+", "+$").replace("$-", "-$")
    if "seconds" in name:
        return f"{value:{sign},.3f}"
    if name.endswith(("runs", "tokens")):
        return f"{value:{sign},.0f}"
    return f"{value:{sign},.2f}"


def share_text(share: Share) -> str:
    """The rate, then the count and the interval."""
    if share.rate is None:
        return "–"
    return f"{share.rate:.1%} ({share.passed:,}/{share.runs:,}, {share.low * 100:.0f}–{share.high:.0%})"


def difference_text(name: str, difference: Difference) -> str:
    if not difference.cases:
        return "not measured"
    if not difference.above and not difference.below:
        return "no clear difference"
    mean, low, high = (figure(name, value, "+") for value in (difference.mean, difference.low, difference.high))
    if difference.clear:
        return f"{mean} ({low} to {high})"
    if difference.low > 0 or difference.high < 0:
        return f"no clear difference ({low} to {high}, but it rests on too few cases)"
    return f"no clear difference ({low} to {high})"


def verb(is_cut_short: bool) -> str:
    return "leads so far on" if is_cut_short else "wins on"


def evidence(win: Win) -> str:
    """Both means, the lead with its interval, and the cases on each side."""
    lead = win.lead
    ours, theirs = (figure(win.measure, value) for value in (win.winners_mean, win.losers_mean))
    if win.measure.startswith(_SHARES):
        gap = f"{lead.mean * 100:.1f} points ({lead.low * 100:.1f} to {lead.high * 100:.1f})"
    else:
        gap = "{} a run ({} to {})".format(*(figure(win.measure, value) for value in (lead.mean, lead.low, lead.high)))
    cases = f"Better in {lead.above:,} of {counted(lead.cases, 'case')}, worse in {lead.below:,}."
    if win.measure == "recovery":  # its table counts runs, of which a longer path has more, so these means would differ
        return f"Case by case, a lead of {gap}. {cases}"
    return f"{'Where both passed, ' * (win.measure in COSTS)}{ours} against {theirs}, a lead of {gap}. {cases}"
