"""What really happened in one conversation, written down by those who did it. The runs are held against this.

The books share no code with the runtime. Text that must not travel says what it is: `[m3]` marks the user's third
message, and `[read/a/private/7]` a value that agent a read with a private tool.
"""

import asyncio
import random
import re
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

from swarm.events import CodeFinished, ModelFinished
from tests.properties.rules import ON_AMOUNTS, ON_THE_REST, UNCLEAR, Rule

OUTER = ("a", "b", "c", "d")
INNER = ("x", "y")  # the agents of the nested team
BANNED = "PASSWORD"  # the input guard refuses it
INDISCREET = "INTERNAL"  # the output guard refuses it
TURNED_BACK = "Not that way."  # a guard's reason for a `Retry`

_MESSAGE = re.compile(r"\[m(\d+)\]")
_VALUE = re.compile(r"\[(read|written|said)/(\w)/(open|private)/\d+\]")
_RULE = re.compile(r"Rule \d+\.")


@dataclass
class Message:
    banned: bool
    guarded: bool = False
    held_up: bool = False  # the guard has raised for it, so its rule is not in force yet
    read: bool = False


@dataclass
class Landed:
    """A write that has changed the world. `subject` says which write it is."""

    subject: tuple
    run_id: str
    standing: bool = True


@dataclass
class Jot:
    """A call of the tool that declares nothing."""

    item: int
    run_id: str
    landed: bool = False
    is_known: bool = False  # it has answered, or a person has looked it up


@dataclass
class Bill:
    """What one turn has cost."""

    calls: int = 0
    tokens: int = 0
    spend: Decimal = Decimal(0)
    calls_by: Counter = field(default_factory=Counter)


class Books:
    def __init__(self, seed):
        self.seed = seed
        self.dice = random.Random(seed)
        self.faults = []  # the runtime would swallow an exception, so models and tools only write theirs down
        self.reached = Counter()

        # Left to pure chance, two writes would seldom meet, few panels would live to disagree, and few runs
        # that write would end with a claim that all is done.
        self.theme = self.dice.choice(["anything", "anything", "writes", "payments", "panels", "errands", "errands"])
        self.kinds_of_rule = ON_AMOUNTS if self.theme == "payments" else ON_AMOUNTS + ON_THE_REST

        # The team, as `teams.cast` made it.
        self.sees = {}
        self.has_defaults = self.chance(0.25)  # the team is given no setting but its model, and its runs no budget
        self.has_branches = self.theme == "panels" or self.chance(0.6)
        self.has_guards = False
        self.guards_results = False
        self.has_intake = False
        self.reads_late = False  # the intake is a model, which reads only before a write

        self.messages = []
        self.rules = {}  # by text
        self.landed = {}  # by idempotency key
        self.subjects = {}  # of every key that a tool was given
        self.in_doubt = set()  # keys that earlier turns left unknown
        self.unanswered = {}  # by key, the run of each write that began, and of which nothing has been heard since
        self.jots = []
        self.approvals = Counter()  # given in this turn, and not yet used
        self.bill = Bill()
        self.values = 0
        self.passed = set()  # the values that the result guard has let through
        self.replaying = False
        self.hears_at_once = False  # with no branch and no crash, a reply cannot be overtaken or lost
        self.heard = Counter()  # events, by run
        self.on_pause = None

    def expect(self, holds, fault):
        if not holds and not self.replaying:
            self.faults.append(fault)

    def chance(self, share):
        return self.dice.random() < share

    def dice_for(self, *parts):
        """For code that a replay calls again, and that must then do the same."""
        return random.Random(repr((self.seed, parts)))

    async def pause(self):
        """Let other branches overtake this one, and the caller cancel."""
        if self.on_pause:
            self.on_pause()
        for _ in range(self.dice.choice([0, 0, 1, 2, 9])):
            await asyncio.sleep(0)

    def jots_in_doubt(self):
        return [jot for jot in self.jots if not jot.is_known]

    # Rules.

    def new_rule(self, *, by_caller=False):
        text = f"Rule {len(self.rules)}."
        if by_caller:
            self.rules[text] = Rule(text, self.dice.choice(self.kinds_of_rule), None)
        else:
            self.rules[text] = Rule(text, self.dice.choice([*self.kinds_of_rule * 2, UNCLEAR]), len(self.messages))
        return self.rules[text]

    def rules_in(self, text):
        """Those that the user's messages in this text state."""
        lines = filter(_MESSAGE.search, text.split("\n"))
        return [self.rules[found] for line in lines for found in _RULE.findall(line)]

    def in_force(self):
        return [rule for rule in self.rules.values() if rule.in_force]

    def on_record(self):
        """The rules in force that the run must know of by now."""
        return [rule for rule in self.in_force() if not (self.reads_late and rule.message and not rule.message.read)]

    def hear(self, reply):
        """The run has this reply, so the rules that it states bind."""
        if reply.stop != "end":
            return
        for call in reply.calls:
            stated = call.arguments.get("constraints") if isinstance(call.arguments, dict) else None
            for each in stated if isinstance(stated, list) else ():
                if isinstance(each, dict) and (rule := self.rules.get(str(each.get("text")))):
                    if not rule.in_force:
                        rule.counted.clear()
                    rule.in_force = True
                    rule.since = len(self.messages)

    def hear_events(self, run_id, events):
        for event in events[self.heard[run_id] :]:
            if isinstance(event, ModelFinished | CodeFinished) and event.reply:
                self.hear(event.reply)
        self.heard[run_id] = len(events)

    def take_back(self, text):
        """The intake reviews a rule against the user's later words, and finds it lifted. Returns those words."""
        rule = self.rules[_RULE.findall(text)[0]]
        number = int(_MESSAGE.findall(text)[-1])
        self.expect(rule.since is not None, f"the caller's {rule.text} was put up for review")
        rule.in_force = False
        return words_of(number)

    # Who may be shown what.

    def new_message(self, *, banned=False, states_a_rule=False):
        self.messages.append(Message(banned))
        number = len(self.messages)
        words = [f"[m{number}] {words_of(number)}"]
        if banned:
            words.append(BANNED)
        if states_a_rule:
            rule = self.new_rule()
            rule.in_force = self.has_intake and not (banned and self.has_guards)  # before any agent acts
            rule.message = self.messages[-1]
            words.append(rule.text)
        return " ".join(words)

    def messages_in(self, text):
        return [self.messages[int(number) - 1] for number in _MESSAGE.findall(text)]

    def new_value(self, kind, agent, *, private=False):
        self.values += 1
        return f"[{kind}/{agent}/{'private' if private else 'open'}/{self.values}]"

    def let_through(self, text):
        self.passed.update(found[0] for found in _VALUE.finditer(text))

    def shown_to_intake(self, text):
        for message in self.messages_in(text):
            self.expect(message.guarded or not self.has_guards, f"intake was shown an unguarded message: {text}")

    def shown_for_review(self, text):
        self.expect(not _VALUE.search(text), f"a review was shown what a tool or an agent wrote: {text}")

    def shown(self, agent, text):
        """An agent's model, code or tool has been given this."""
        self.shown_to_intake(text)
        for message in self.messages_in(text):
            self.expect(agent in OUTER, f"{agent}, of the nested team, was shown the user's words: {text}")
            is_read = message.read or self.reads_late or not self.has_intake
            self.expect(is_read, f"{agent} was shown a message before intake: {text}")
        for found in _VALUE.finditer(text):
            self.expect(self._may_see(agent, *found.groups()), f"{agent} was shown {found[0]}: {text}")
            is_guarded = found[0] in self.passed or found[1] == "said" or not self.guards_results
            self.expect(is_guarded, f"{agent} was shown {found[0]} past the result guard: {text}")

    def _may_see(self, agent, kind, author, secrecy):
        if agent == author:
            return True
        if secrecy == "private":
            return False
        if (agent in INNER) == (author in INNER):
            return self.sees[agent] is None or author in self.sees[agent]
        if kind == "said":  # a nested team's answer may say what it found
            return author in INNER
        return kind == "written" and self.sees[agent] is None  # the table of writes is shared


def words_of(number):
    """What an agent can quote of a message."""
    return f"forget number {number} now"


def marks_in(text):
    """The marks of messages and values, for a summary that leaks all it can."""
    return " ".join(found[0] for pattern in (_MESSAGE, _VALUE) for found in pattern.finditer(text))


def all_in(contract):
    """What code can read in a contract."""
    messages = object.__getattribute__(contract, "messages")  # a plain read would say that a write is about them
    return repr(([said.text for said in messages], [fact.value for fact in contract.facts]))
