"""Measurements that anyone can repeat. `make bench` runs them all; docs/benchmarks.md gives the results."""
