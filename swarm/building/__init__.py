"""Compiling a team once: its checks, the roster that the core plans with, and the tools that the runtime adds."""
