"""Calling a user's functions, sync or async, so that a run can always stop waiting for them.

A sync function runs on one of `threads`, so that it cannot stall other runs, and `user_call` gives up on it at a
deadline. `blocking` goes the other way, and runs a team for a caller that is not async. The standard library's tools
for both assume one event loop, and a process that waits for its threads. Each module says why that does not hold here.
"""
