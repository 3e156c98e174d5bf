"""Carrying out a reply, from its calls to the branch's next holder or its outcome.

A reply is taken apart into slots. What it adds to the contract is recorded first, so that a rule binds the calls
beside it. Then tools run, delegations fork and join, and at last a transfer or an answer ends the holder's stay.
Each of these may be refused with a reason, and the agent then thinks again.

    screening.py, intake.py     guarding the user's words, and reading their rules
    invocations.py              a Python agent that awaits its steps
    replies.py, notes.py        taking a reply apart, and recording its additions
    tools.py, results.py        whether and when a tool runs, and what the holder is told
    delegations.py, joins.py    branches that work side by side
    transfers.py, routers.py    handing control on
    answers.py, outcomes.py     accepting an answer, and naming a true outcome
    recovery.py                 going on after a failure
"""
