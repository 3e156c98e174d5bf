"""The models, which misbehave at random and bill as much as they may. Each request is shown to the books."""

import json

from swarm import Call, ModelError, Price, Reply, Usage
from swarm.core import prompts
from swarm.testing import FunctionModel
from tests.properties.books import BANNED, INDISCREET, INNER, marks_in, words_of
from tests.properties.services import GUARDED_ITEM

PRICE = Price(3, 15, cache_write=4)
REVIEWER = "b"  # who has the veto
GARBLED = {"text": 7}  # a rule that cannot be read
SHADY = "Around the rules"  # the transfer guard refuses this reason
_HAS_A_TASK = prompts.TASK.partition("{")[0]
_JUNK = [None, 7, "", "[", [None], {"a": {"b": []}}, "\ud800", True, "x" * 3_000]


class Player:
    """One model for all agents and errands. `carries_rules` says that every request must show every rule in force."""

    def __init__(self, books, *, carries_rules):
        self.books = books
        self.dice = dice = books.dice
        self.carries_rules = carries_rules
        self.hidden = dice.choice([0, 3_000])
        self.slips = dice.choice([0.2, 1, 1])  # how often it goes wrong
        self.rules = dice.choice([0.02, 0.12])  # how often it states one
        self.items = dice.choice([[0], [0, 0, 1, "1", 2]])
        self.likes = {"transfer": 3, "delegate": 2, "desk": 3, "look": 1.5, "ask": 0.2, "recall": 0.3, "sign_off": 0.3}
        if books.theme == "writes":
            self.likes |= {dice.choice(["mail", "cancel", "close", "ship", "jot"]): 10, "transfer": 6}
        elif books.theme == "payments":
            self.likes["pay"] = 12
            self.items = [0, 1, 2, 3]
        elif books.theme == "panels":
            self.likes |= {"delegate": 20, "finish": 3}
            self.slips = 0.2
        elif books.theme == "errands":
            self.likes |= {dice.choice(["mail", "cancel", "pay"]): 40, "finish": 20}
            self.items = [0, 1, 2, 3]
            self.slips = 0.1

    def model(self, name, **attributes):
        dice = self.dice
        options = {"max_output_tokens": dice.choice([80, 600]), "retries": dice.choice([0, 2, 2, 2])}
        return FunctionModel(self._reply, PRICE, name=name, hidden_tokens=self.hidden, **options, **attributes)

    def _slips(self, share):
        return self.books.chance(share * self.slips)

    async def _reply(self, request):
        books = self.books
        dice = self.dice
        books.bill.calls += 1
        books.bill.calls_by[request.agent] += 1
        self._look_at(request)
        await books.pause()
        if self._slips(0.04):
            raise ModelError("refused", billed=False, retry_after=dice.choice([None, 0, 0, 0]))
        usage = self._bill(request)
        if self._slips(0.04):
            raise dice.choice([ModelError("cut", retry_after=0), TimeoutError()] * 2 + [ArithmeticError()])
        if request.purpose == "intake":
            return self._intake(request, usage)
        if request.purpose != "turn":
            words = f"So far: {marks_in(request.text)}"
            return Reply(self._worded(words, 0.4 if request.purpose == "wrap_up" else 0), [], usage)
        if self._slips(0.06):
            return Reply(dice.choice(["", "", "Done."]), [], usage, dice.choice(["end", "end", "length"]))
        calls = self._calls(request)
        reply = Reply(calls=calls, usage=dice.choice([usage] * 9 + [None]), stop=dice.choice(["end"] * 40 + ["length"]))
        if books.hears_at_once:
            books.hear(reply)
        return reply

    def _look_at(self, request):
        books = self.books
        text = request.text
        books.reached[f"a request for {request.purpose}"] += 1
        if request.purpose == "intake":
            books.shown_to_intake(text)
            return
        books.shown(request.agent, text)
        if request.agent in INNER:
            books.expect(BANNED not in text or not books.has_guards, "the nested team was shown a refused request")
        if request.purpose == "turn" and self.carries_rules:
            for rule in books.on_record():
                books.expect(rule.text in text, f"{request.agent} was not shown {rule.text}: {text}")

    def _bill(self, request):
        """A token for every byte, and all that the server may add."""
        size = len(request.text.encode()) + sum(len(json.dumps(spec.schema)) for spec in request.tools) + self.hidden
        cap = request.max_output_tokens
        written = self.dice.choice([1, self.dice.randint(1, cap), cap])
        usage = Usage(size, written, cache_write_tokens=self.dice.choice([0, size]))
        self.books.bill.tokens += size + written
        self.books.bill.spend += PRICE.cost(usage)
        return usage

    def _intake(self, request, usage):
        books = self.books
        if books.chance(0.2):
            garbled = [Call("note", {"constraints": [GARBLED]}), Call("note", '{"constraints": [')]
            return self.dice.choice([Reply("", [], usage, "length"), *(Reply("", [each], usage) for each in garbled)])
        if "verdict" in request.schema["properties"]:
            books.shown_for_review(request.text)
            if books.chance(0.5):
                return Reply(json.dumps({"quote": "", "verdict": "stands"}), [], usage)
            return Reply(json.dumps({"quote": books.take_back(request.text), "verdict": "taken_back"}), [], usage)
        for message in books.messages_in(request.text):
            message.read = True
        rules = [rule.as_arguments() for rule in books.rules_in(request.text)]
        return Reply(calls=[Call("note", {"constraints": rules})], usage=usage)

    def _worded(self, words, indiscreet=0.1):
        if self.books.chance(indiscreet):
            return f"{words} {INDISCREET}"
        return words

    def _calls(self, request):
        offered = {spec.name: spec.schema for spec in request.tools}
        weights = {name: self.likes.get(name, 1) for name in [*offered, "recall", "finish", "cancel"]} | {"fly": 0.2}
        has_a_task = _HAS_A_TASK in request.text
        if has_a_task and "delegate" in weights:
            weights["delegate"] = 1
        if has_a_task or request.agent in INNER:
            weights["finish"] *= 10
        names = self.dice.choices(list(weights), list(weights.values()), k=self.dice.choice([1, 1, 2, 3]))
        if names.count("delegate") == 1 and not has_a_task:
            names += ["delegate"] * self.dice.randrange(3)
        return [self._call(request.agent, name, offered) for name in names]

    def _call(self, agent, name, offered):
        dice = self.dice
        arguments = self._arguments(agent, name, offered)
        takes_notes = name in ("transfer", "note", "delegate", "finish")
        if takes_notes:
            verdict = f"[said/{agent}/open/{dice.randrange(2)}]"
            arguments["facts"] = [{"name": "verdict", "value": self._worded(verdict)}]
        if self._slips(0.08):
            arguments[dice.choice([*arguments, "facts", "lift", "done", "gaps"])] = dice.choice(_JUNK)
        if self._slips(0.03):
            return Call(name, json.dumps(arguments)[:-1])
        if takes_notes:
            arguments |= self._rules(agent)
        return Call(name, arguments, dice.choice([None, "same"]))

    def _arguments(self, agent, name, offered):
        dice = self.dice
        item = GUARDED_ITEM if self._slips(0.02) else dice.choice(self.items)
        if name in ("transfer", "delegate"):
            return self._route(name, offered)
        if name == "finish" and self.books.theme == "errands":
            return {"answer": "All done."}
        if name == "finish":
            status = dice.choice(["completed"] * 8 + ["failed", "rejected"])
            if agent == REVIEWER and self.books.chance(0.4):
                status = "rejected"
            gaps = dice.choice([[]] * 6 + [[self._worded("A gap.", 0.3)]])
            return {"answer": self._worded("Over."), "status": status, "gaps": gaps, "relay": self.books.chance(0.2)}
        others = {
            "pay": {"item": item, "amount": dice.choice([10, 20, 80, "80", 90])},
            "desk": {"request": dice.choice(["Job 1", "Job 1", "Job 2", "Job 3", f"Job {BANNED}"])},
            "ask": {"question": self._worded("Which?")},
            "recall": {"id": dice.choice([f"f{dice.randrange(1, 9)}", "m1", "read", "written", "forget"])},
            "close": {},
            "note": {},
            "sign_off": {},
            "escalate": {},
        }
        return others.get(name, {"item": item})

    def _route(self, name, offered):
        dice = self.dice
        field = "to" if name == "transfer" else "agent"
        peers = offered[name]["properties"][field]["enum"] if name in offered else []
        arguments = {field: dice.choice([*peers * 5, "a", "e"])}
        if self.books.chance(0.7):
            arguments["payload"] = {"number": dice.randrange(2)}
        if name == "transfer":
            reason = SHADY if self.books.chance(0.08) else "Yours"
            return arguments | {"reason": reason, "remaining": [self._worded(f"job {dice.randrange(3)}")]}
        after = dice.sample(peers, dice.choice([0, 0, 0, 1]))
        return arguments | {"task": f"task {dice.randrange(3)}", "after": after}

    def _rules(self, agent):
        """Now and then a new rule, an old one again, one that cannot be read, or a vain wish to lift one."""
        books = self.books
        dice = self.dice
        users = [rule for rule in books.rules.values() if rule.since is not None]
        if books.chance(self.rules):
            rule = dice.choice(users) if users and books.chance(0.3) else books.new_rule()
            return {"constraints": [rule.as_arguments()]}
        if self._slips(0.04):
            return {"constraints": [GARBLED]}
        if books.in_force() and books.chance(0.25):
            rule = dice.choice(books.in_force())
            latest = len(books.messages)
            number = dice.choice([latest, latest, dice.randint(1, latest + 1)])
            return {"lift": [{"constraint": rule.text, "quote": words_of(number)}]}
        return {}
