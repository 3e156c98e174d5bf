"""AG-UI, for front ends. `asking` reads a request, `turn` tells one run, and `thread` tells a whole response."""
