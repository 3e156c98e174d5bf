"""A run as a whole: how it begins, stops, is taken up again, and what it leaves to the next turn.

A conversation is runs in a line. Each begins from what the latest one left, which is copied into its first event, so
that a trace needs no other to be read. A run that waited while later turns went on catches up before it writes.

    turns.py, catching_up.py                 beginning a turn, taking it up again, and ending it
    inherited.py                             what one turn leaves for the next
    overtaking.py                            an interrupted turn, with later messages behind it
    teams.py                                 a team that is another's tool
    halting.py                               stopping short
    commands.py, undo.py                     what a caller may ask of an existing run
"""
