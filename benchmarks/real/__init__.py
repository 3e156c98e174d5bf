"""A real model with default settings: whole runs beside openai-agents, and the intake on labelled pairs."""


def main(peers):
    from benchmarks.real import report  # the peers' Python imports this package too, and has no peer-swarm

    report.main(peers)
