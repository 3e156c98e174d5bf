"""What travels from one agent to the next: facts, work and rules.

Agents forget, so none of this is left to what they choose to pass on. A tool's result becomes a fact by itself, work
stays open until it is closed, and a rule is set against each call by code. What a rule or a fact means is in the
package `swarm_contracts`; here they are kept for a run.

    facts.py, work.py  what is established, and what is left to do
    constraints.py     making rules of what an agent says
    subjects.py        what a rule can be about in a team
    enforcing.py       setting a call against the rules, and counting writes towards them
    evidence.py        where the values of a call came from
    consent.py         leaving a call to the user, where their words stand against it
    rule_lines.py      a rule or a breach, in words
    changes.py         keeping what a step did to `ctx.state`
    transcripts.py     the record that the other carry policies show
"""
