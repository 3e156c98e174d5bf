"""The demo's support workload as a swarm, under a supervisor and as one agent, with faults and tight budgets."""

import subprocess
import sys

COMMAND = "swarm compare swarm.demo:stand_in_team swarm.demo:WORKLOAD --times 2 --faults --sweep 0.1,0.2,0.5"


def main():
    print(f"\n### {COMMAND}\n", flush=True)
    subprocess.run([sys.executable, "-m", *COMMAND.split()], check=True)
