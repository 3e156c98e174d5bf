"""A peer in another process.

A remote peer holds control as an agent does, but nothing that it says can be trusted. It is lent a part of the
budget, which is charged in full until its report arrives, and each report is checked against that grant and the
rules.

    visits.py   one peer's stay in control, exchange by exchange
    grants.py   how much it is lent
    letters.py  what it is sent
    reports.py  checking what it sends back
    serving.py  the other end: a run that is some other run's peer
"""
