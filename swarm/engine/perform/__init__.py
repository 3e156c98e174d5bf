"""Performing one step: a model call, a tool call, or a piece of the user's code.

Whatever happens, a step ends in one event. An exception is an outcome like any other, and the core says what follows
from it. User code is given copies, so that nothing it does can change the record.

    performer.py                                  the way in, for both engines
    model_calls.py, stray_calls.py, speech.py     a model's reply, with any calls that it left in its text
    tool_calls.py, validating.py                  running, reading back and undoing
    code_calls.py, checks.py                      agents, routers, guards and gates
    invocations.py, relaying.py                   a Python agent's function, which may last for many steps
    environment.py, services.py, deps.py          what a `Context` is made of
    context_reads.py                              which parts of it a write has read
"""
