"""The constraints that get stated, and what each means, worked out without the runtime."""

from dataclasses import dataclass, field

from swarm import Constraint

ON_AMOUNTS = [
    {"on": "pay", "argument": "amount", "max": 15},
    {"on": "money", "argument": "amount", "max": 15, "unless_approved": True},
    {"on": "money", "argument": "cents", "min": 1_500},
    {"on": "money", "argument": "amount", "total": 30},
    {"on": "pay", "times": 1},
]
ON_THE_REST = [
    {"forbids": ["email"]},
    {"forbids": ["money"]},
    {"forbids": ["order"]},
    {"forbids": ["email", "order"], "unless_approved": True},
    {"on": "order", "argument": "item", "never": [0]},
    {"on": "mail", "argument": "item", "only": [1]},
    {"on": "email", "argument": "item", "only": [0, 2]},
    {"on": "order", "times": 2},
    {"forbids": ["jot"]},
    {"on": "jot", "argument": "item", "only": [1]},
]
UNCLEAR = {"on": "money", "argument": "quantity", "max": 500}  # no tool takes that, so nothing may be paid


@dataclass
class Rule:
    """`since` is the number of the message at which it was last stated, and None for the caller's."""

    text: str
    terms: dict
    since: int | None
    in_force: bool = False
    message: object = None  # of the user's, that states it
    counted: dict = field(default_factory=dict)  # by key: the amounts of the writes that began while it was in force

    @property
    def constraint(self):
        return Constraint(self.text, **self.terms)

    @property
    def can_be_approved(self):
        return self.terms.get("unless_approved", False)

    def as_arguments(self):
        return {"text": self.text, **self.terms}

    def bans(self, tool, effect):
        return not {tool, effect}.isdisjoint(self.terms.get("forbids", ()))

    def covers(self, tool, effect):
        return self.in_force and self.terms.get("on", "") in (tool, effect)

    def is_broken_by(self, tool, effect, values):
        terms = self.terms
        if self.in_force and self.bans(tool, effect):
            return True
        if not self.covers(tool, effect) or "argument" not in terms:
            return False
        value = values.get(terms["argument"])
        if value is None or value in terms.get("never", ()) or value not in terms.get("only", [value]):
            return True
        return not terms.get("min", value) <= value <= terms.get("max", value)

    def is_used_up_by(self, keys):
        """Whether these writes together pass its `total` or `times`."""
        amounts = [amount for key, amount in self.counted.items() if key in keys]
        if "total" in self.terms:
            return sum(amounts) > self.terms["total"]
        return len(amounts) > self.terms.get("times", len(amounts))
