"""Performing steps: the only place with I/O, clocks and user code."""
