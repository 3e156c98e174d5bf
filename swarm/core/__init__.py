"""The run as a machine. Nothing in this package does I/O, reads a clock or calls user code.

How it works
------------

A run is a list of events, and its `State` is what they add up to. Two functions move it along:

    plan(state) -> event     says what happens next, and changes nothing
    apply(state, event)      folds one event in, and decides nothing that is not in the event

Some events are decisions, such as a transfer or a refused call. Others start a *step*: a model call, a tool call, a
piece of the user's code, or a wait. An engine keeps that event, performs the step, and brings back the event that
finishes it. `loop.drive` is the one place where this goes round. Since everything that matters is in an event, a run
can stop after any of them, and any process can fold them and go on.

Control runs along *branches*. A run begins with one, and each delegation and each call of a nested team adds another.
One agent *holds* a branch at a time. A branch is always in one phase, and `plan` has a line for each:

    SCREENING -> THINKING <-> NOTING -> ACTING -> (the branch ends)
                    ^                     |
                    +---------------------+       from any of them: FAILING -> HALTED -> (the branch ends)

    SCREENING  The user's words pass the input guard.                                      control/screening.py
    THINKING   The holder is briefed, and its model or code is asked for a reply.          thinking.py
    NOTING     What the reply adds to the contract is recorded, before any of it is run.   control/notes.py
    ACTING     The reply's calls are carried out, queue by queue.                          see below
    FAILING    Something has shown that the branch cannot go on.                           control/recovery.py
    HALTED     It starts nothing new, lets its writes finish, and names its outcome.       run/halting.py

Each call of a reply has a *slot*, which gets exactly one result. The slots wait in four queues, and a queue is only
begun when those before it are empty:

    IMMEDIATE    Malformed calls, notes and recalls, which need no step.                   calls.py
    TOOLS        Reads side by side, and writes in their turn.                             control/tools.py, writes/
    DELEGATIONS  Branches fork, and are joined.                                            control/delegations.py
    ENDINGS      A transfer gives the branch a new holder; an answer ends it.              control/transfers.py

With the last result, the branch is THINKING again. When no branch can move and no step is in flight, the run waits for
a person. Each feature has one module, in which the functions that plan its events stand above those that apply them.

Each folder begins with how its part works, and imports only those before it here:

    state, steps, contract, briefing, model, writes, control, remote, run

The doors
---------

The rest of the package keeps out of those rooms. It reads the plain data (`events`, `messages`, `roster`,
`remote_wire`, `limits`, `prompts`, `formats`, `contract.subjects`) and the `state`, and has four ways in:

    loop          fold events, drive a run, and stop it from outside
    run.commands  make events of what a caller asks
    steps.steps   make the event that finishes a step
    views         ask what the state does not say by itself

Only `engine.perform` goes further, since it is the other half of each step that a room asks for.
"""
