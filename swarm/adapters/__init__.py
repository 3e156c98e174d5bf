"""Other frameworks' agents as peers. docs/adopting.md says how to use one, and how to add a framework.

An adopted agent is a Python agent that awaits its steps, and its function runs the framework's own loop. An adapter
steps into that loop at its two innermost points. Where the framework would call its model, the call is reserved first.
Where it would run a tool, the runtime is asked to, and runs it as a step of its own, with no framework around it. So a
write can wait for approval, be read back, or run on another worker, and the loop can be fed all of it again.

    adopting.py   `adopt`
    adapter.py    the base class of adapters
    parts.py      what one says of an agent's tools and models
    stay.py       what an adapter is given while the agent holds control
    naming.py     which parts of an agent call a model by themselves
    changed_deps.py  what its tools do to its deps, kept over a restart
    borrowed.py   a framework's model as one of ours, for its price and for the runtime's own calls

The other modules are the adapters. Each imports its framework, and is loaded when an agent of that one is adopted.
"""

from swarm.adapters.adapter import Adapter
from swarm.adapters.adopting import adopt
from swarm.adapters.borrowed import without_retries
from swarm.adapters.parts import ForeignModel, ForeignTool
from swarm.adapters.stay import Stay
from swarm.core.messages import Native

__all__ = ["Adapter", "ForeignModel", "ForeignTool", "Native", "Stay", "adopt", "without_retries"]
