"""Calling a user's functions, sync or async, so that a run can always stop waiting for them."""
