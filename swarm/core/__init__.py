"""The run as a fold over events. Nothing in this package does I/O, reads a clock or calls user code.

`plan` says which event comes next, `apply` folds it into the `State`, and `loop.drive` joins the two to an engine.
"""
