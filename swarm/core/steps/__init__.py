"""Asking an engine for work, and paying for it.

The core cannot do anything itself. It starts a *step*, and later folds in the event that finishes it. A step sets
aside the most that it can cost before it begins, and is settled to its real cost afterwards, so no order of events
can overspend. A step whose outcome never arrives is charged all that it reserved.

    steps.py      the events that start a step, and those that finish it with what it is charged
    spending.py   the accounts that a branch is charged to, and what happens when one runs out
    deadlines.py  the timers of joins and nested teams
"""
