"""python -m benchmarks --peers PYTHON [NAME ...]"""

import argparse
import importlib
import os
import platform

SIDE_BY_SIDE = ("speed", "tokens", "safety")
NAMES = (*SIDE_BY_SIDE, "adapter", "traces", "temporal", "soak")

parser = argparse.ArgumentParser()
parser.add_argument("--peers", required=True, help="the Python of an environment with benchmarks/requirements.txt")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
options = parser.parse_args()
for name in set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark {name!r}. Choose from {', '.join(NAMES)}.")
print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
for name in options.names or NAMES:
    importlib.import_module(f"benchmarks.{name}").main(*[options.peers] * (name in SIDE_BY_SIDE))
