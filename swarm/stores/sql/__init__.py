"""The store on any SQL database. sqlite.py and postgres.py add only a connection and a schema.

Statements are written once, for PostgreSQL, with `?` for a parameter. Each function here is one transaction or part of
one, and may be run again after a connection is lost, whether or not the first attempt was committed.
"""
