"""What the events add up to.

A run keeps no second copy of anything: its `State` is rebuilt by folding its events, in any process and after any
crash. A state has teams, a team has branches, a branch has a `Hold` for the agent in control, and a hold that is
acting has a `Batch` with a slot for each call of its reply. Only the applying half of a module may change these.

    state.py          the run, its teams and branches, and the table of writes
    batch.py          the calls of one reply while they are carried out, with their attempts and decisions
    invocation.py     what a Python agent that awaits its steps has been given so far
    builtin_calls.py  the arguments of the runtime's own tools
    user_state.py     `ctx.state`, and which changes to it clash
    chronicle.py      the lines of a briefing, kept so that a hop pays only for what is new
"""
