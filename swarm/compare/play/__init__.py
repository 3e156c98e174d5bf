"""One trial: a case is played on a team, turn by turn, and then judged.

A trial goes through the team's public methods alone, so what is measured is what would be shipped. A fault is a team
with one member swapped, and a simulated user is a team of its own, whose costs are kept apart.
"""
