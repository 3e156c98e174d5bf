"""Whether rules on arguments stop wrong writes, and how many of the restrictions that users state they can hold.

The model is scripted: it records each rule as given, so this measures enforcement, not how a model writes rules.
"""

import asyncio
from collections import Counter
from pathlib import Path

from benchmarks import bill
from benchmarks.rules import restrictions, sources, swaps
from benchmarks.rules.retail import Retail
from benchmarks.tables import table

DATA = Path(__file__).parents[3] / "shared" / "data"


def main():
    retail = Retail(DATA / "tau-bench")
    tasks = [*retail.tasks["retail-dev"], *retail.tasks["retail-train"]]
    rows = []
    for kind in swaps.KINDS:
        tally = asyncio.run(swaps.measure(retail, tasks, kind))
        blocked = f"{tally['blocked']:,} of {tally['swapped']:,}"
        wrongly = f"{tally['right blocked']} of {tally['right under a rule']}"
        rows.append([kind, blocked, f"{tally['harmful']:,}", wrongly, f"{tally['same database']} of {len(tasks)}"])
    header = ["Swapped", "Blocked", "That the shop would accept", "Right writes blocked", "Databases right"]
    table(f"{len(tasks)} retail tasks (scripted model)", header, rows)

    verdicts = asyncio.run(restrictions.measure(retail, DATA))
    counts = Counter(verdicts.values())
    rows = [
        [verdict, count, ", ".join(str(id_) for id_ in verdicts if verdicts[id_] == verdict)]
        for verdict, count in sorted(counts.items())
    ]
    table(f"{len(verdicts)} restrictions (model-labelled; scripted model)", ["Verdict", "Count", "Ids"], rows)

    writes, blocked = asyncio.run(sources.measure(bill.load(*(DATA / name for name in bill.FILES))))
    title = f"{len(blocked)} of {writes} airline writes are blocked for want of a source (replayed model)"
    table(title, ["The agent is told"], [[text.partition(" Instead")[0]] for text in blocked])
