"""Compiling a team once, so that a mistake raises when the team is built and a run repeats none of this work.

The core cannot call anything, so it is told of a team as a `Roster`, which is plain data. Engines get the
`CompiledTeam`, which has the functions and models too.
"""
