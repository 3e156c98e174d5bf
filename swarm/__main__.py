"""`python -m swarm` is the `swarm` command."""

from swarm.cli import main

raise SystemExit(main())
