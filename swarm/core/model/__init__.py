"""Calling a model: for an agent's turn, or for the runtime's own ends.

No tokenizer is at hand, so a call is reserved by its bytes, which no tokenizer can exceed, and the provider's own
counts then tighten that bound. A call that fails is tried again, and then on the next model.

    model_calls.py                         reserving, charging, retrying and falling back
    bounds.py                              the most tokens that a request can have
    intake_requests.py, intake_replies.py  the forms in which the user's rules are read
    completions.py                         `ctx.complete`
    summaries.py, wrap_up.py               summaries, and the words of a partial answer
"""
