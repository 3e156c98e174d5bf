"""Making a write happen once, and only when it may.

A write is recorded before it is sent, so a crash can leave it unknown but never forgotten. It is sent again only
when it is known not to have happened. Where a check cannot decide, the write does not run, and the run names that as
a gap.

    writes.py            the life of a write, as one table
    identity.py          when two calls ask for the same write
    look_ups.py          a write that was composed before the look-up beside it
    freshness.py         the results that a tool requires
    approvals.py         a person's say on a call
    awaiting.py          calls that one turn holds up while the conversation goes on
    remote_admission.py  when a remote peer may be given control
    allowances.py        what a write gives back to the allowances that count it
    unmade.py            what was attempted and not done
"""
