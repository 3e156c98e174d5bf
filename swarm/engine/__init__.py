"""Driving a run in this process: keeping its events, performing its steps, and showing both to whoever watches.

An engine decides nothing. It asks the core what comes next, makes that durable, and only then does it. So it can be
stopped at any moment, and another process can go on from the events. `swarm.temporal` is the other engine, and
shares `perform/` with this one.

    local.py, driving.py       the engine, and the task that one run lives in
    run_writer.py, storage.py  writing events to a store
    polling.py                 waiting for what another process may change there
    allowances.py              drawing on the limits that many runs share
    write_allowances.py        the same, for limits on writes
    draining.py, faults.py     the runs that a shutdown waits for; an exception as a line of the trace
    showing.py                 streams and `on_event`
    telemetry.py, spans.py     OpenTelemetry
    replay.py                  an engine that takes its outcomes from a trace
"""
