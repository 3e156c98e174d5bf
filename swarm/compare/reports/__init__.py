"""What trials add up to: figures, who clearly wins on what, and the tables and pages that say so.

Modes are compared case by case, since cases differ far more than modes do. `tables` and `wording` are plain text, so
that the terminal and the page say the same.
"""
