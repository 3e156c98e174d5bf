"""Timing on a machine that has other work to do.

Contestants stay alive and take short turns, so whatever slows the machine slows them alike. A ratio is taken within
each round, and the median over the rounds leaves out those that were disturbed.
"""

from contextlib import ExitStack
from statistics import quantiles

from benchmarks.contestants import started

TURN = 0.1  # seconds of CPU


def cpu_per_hop(python, jobs, rounds):
    """`jobs` maps (contestant, label) to the options of a ring. Returns the microseconds of each job in each round."""
    times = {key: [] for key in jobs}
    with ExitStack() as stack:
        workers = {name: stack.enter_context(started(python, name)) for name in {name for name, _ in jobs}}
        for _ in range(rounds):
            for (name, label), options in jobs.items():
                times[name, label].append(workers[name]("cpu_per_hop", seconds=TURN, **options))
    return times


def ratio(above, below, form):
    """The median of the rounds' ratios, with its quartiles, each written as `form` says."""
    low, middle, high = quantiles([a / b for a, b in zip(above, below, strict=True)], method="inclusive")
    return f"{form.format(middle)} ({form.format(low)} to {form.format(high)})"
