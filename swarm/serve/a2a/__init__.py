"""A team as an A2A agent.

A task is a run and a context is a conversation, so nothing is kept here that the store does not have. A plain client
gets answers. A peer that brings a contract and a grant gets a report of what was done and used.
"""
