"""What a model is sent.

An agent that takes control gets one message, the briefing, which is rendered from the contract. While it holds
control its request only grows at the end, also across turns, so that a provider's cache covers all but the newest
part. What does not fit is left out by age, and can be read with `recall`.

    briefing.py        the first message, within the room
    render.py          each part of a contract as a line
    requests.py        the request as it grows, with a bound on its size
    recall.py          reading what was left out
    partial_answer.py  what the user is told when no model can speak
"""
