"""AG-UI, for front ends.

`asking` reads a request, and `sending` decides whether its message is a new turn, a retry or an edit, by the `keys` of
the thread's runs. `turn` tells one run, and `thread` tells a whole response.
"""
