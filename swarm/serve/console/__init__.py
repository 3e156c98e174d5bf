"""The operator's console.

The server draws every panel from the trace viewer's parts, and the page's one script only asks for them and puts them
in place. It asks again and again, and holds no stream, so any replica can answer each time.
"""
