"""What is asked of a team, and what a good run of it looks like.

A `Case` judges a finished run from the outside, by its writes and its result. It never relies on the team's own
contract for a rule, since a rule that was never recorded is just what a workload is there to catch. The readers refuse
a column that they do not know, because an expectation that is dropped would let every run pass.
"""
