"""python -m benchmarks [--peers PYTHON] [NAME ...]"""

import argparse
import importlib
import os
import platform

EVERYTHING = (
    "speed",
    "bill",
    "tokens",
    "safety",
    "rules",
    "support",
    "adapter",
    "traces",
    "stores",
    "costs",
    "served",
    "temporal",
    "soak",
)
NAMES = (*EVERYTHING, "hops", "fanout", "tau", "real")  # two parts of speed, and two that are slow
SIDE_BY_SIDE = ("speed", "hops", "tokens", "safety", "real")

parser = argparse.ArgumentParser()
parser.add_argument("--peers", help="the Python of an environment with benchmarks/requirements.txt")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
options = parser.parse_args()
names = options.names or EVERYTHING
for name in names:
    if name not in NAMES:
        parser.error(f"there is no benchmark {name!r}. Choose from {', '.join(NAMES)}.")
    if name in SIDE_BY_SIDE and not options.peers:
        parser.error(f"{name} runs the other frameworks too. Give --peers, or run `make bench ONLY={name}`.")
print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
for name in names:
    benchmark = importlib.import_module(f"benchmarks.{name}")
    if name in SIDE_BY_SIDE:
        benchmark.main(options.peers)
    else:
        benchmark.main()
