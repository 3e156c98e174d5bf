"""python -m benchmarks.real: the intake on the pairs that its prompts may be tuned on."""

import asyncio

from benchmarks.real import pairs, report

data = pairs.load("Tuning")
report.pair_tables("Tuning", data, asyncio.run(report.shared_out(report.pair_jobs(data))))
