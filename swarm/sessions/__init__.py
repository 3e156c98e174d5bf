"""Finding, queueing and resuming runs, and handing each to an engine.

This is what lies between `Swarm`'s methods and a run. It checks the caller's options, works out which turn a new one
follows, and has the turns of one conversation wait in line, across processes too. It makes no decision within a run.

    session.py                    starting a run, and carrying out a command on one
    options.py                    the caller's arguments, checked and made into the first event
    conversation.py, queueing.py  which turn comes next
    replaced_turns.py             a turn that takes the place of an earlier one
    interrupted.py                taking up the runs of a process that has gone
    records.py, queries.py        listing, finding, adding up and deleting
    history.py, history_forms.py  a conversation that began in another framework
"""
