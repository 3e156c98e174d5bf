"""What a run leaves behind: its trace and its result.

Any event must be fit to store, so whatever a model or a tool returns is copied into JSON data within the limits
before it is recorded. Redaction works on the finished events, and keeps them foldable.
"""
