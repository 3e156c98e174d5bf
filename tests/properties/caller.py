"""The application and its people: they send turns, decide, settle, undo and cancel, and start again after a crash."""

import asyncio
from decimal import Decimal

from swarm import Allowance, Budget, Cap, Deny, Trace
from swarm.events import Ended
from swarm.records.run import encode
from swarm.stores.sqlite import SqliteStore
from swarm_budgets import NOTHING
from tests.properties import checks, teams
from tests.properties.books import Bill, Books
from tests.properties.services import subject_of

_ROOMY = {"hops": 16, "calls": 24, "tokens": 250_000, "spend": 1_000, "repeats": 12}
_DEFAULT = Cap(hops=20, calls=60, tokens=1_000_000, spend=5, repeats=8)  # as docs/budgets.md gives it


class Crash(Exception):
    """The process has died."""


class DyingStore:
    """A store in memory whose process dies, now and then, just before or just after an append."""

    def __init__(self, books, frailty):
        self.books = books
        self.frailty = frailty
        self.lines = {}
        self.events = {}
        self.dead = False

    def append(self, lease, position, events, summary):
        if self.dead:
            raise Crash
        self.dead = self.books.chance(self.frailty)
        if not self.dead or self.books.chance(0.5):
            lines = self.lines.setdefault(lease.run_id, [])
            self.books.expect(position == len(lines), "events were appended out of place")
            lines += map(encode, events)
            self.events.setdefault(lease.run_id, []).extend(events)
            self.books.hear_events(lease.run_id, self.events[lease.run_id])
        if self.dead:
            raise Crash

    def load(self, run_id):
        if run_id not in self.lines:
            return None
        return Trace.decode(self.lines[run_id], "memory")

    def acquire(self, lease):
        self.dead = False

    def release(self, lease):
        """Nobody else is there."""


def _can_be_retried(result):
    return (result.trace.of(Ended)[-1].beneath or result.status) in ("failed", "cancelled", "partial")


def _raised(budget):
    limits = {name: getattr(budget, name) + _ROOMY[name] // 3 for name in ("hops", "calls", "tokens", "repeats")}
    return Budget(**limits, spend=None if budget.spend is None else budget.spend + Decimal("0.3"), seconds=None)


class Conversation:
    def __init__(self, seed):
        self.books = books = Books(seed)
        self.dice = dice = books.dice
        self.branches = books.has_branches
        self.team = teams.cast(books)
        self.store = dice.choice([None, None, DyingStore(books, 0), DyingStore(books, 0.03), DyingStore(books, 0.08)])
        if self.store:
            self.team = self.team.replace(store=self.store)
        books.hears_at_once = not (self.store or self.branches)
        self.whole_budget = dice.choice([None, None, None, Cap(calls=30), Cap(tokens=200_000), Cap(spend=1)])
        self.results = []
        self.interrupted = False  # in this turn, by a crash or a cancellation

    async def hold(self):
        for number in range(self.dice.randint(2, 4)):
            await self._turn(f"turn-{number}")

    async def _turn(self, run_id):
        books = self.books
        books.bill = Bill()
        books.approvals.clear()
        self.interrupted = False
        budget = _DEFAULT
        options = {"run_id": run_id, **self._what_came_before()}
        if not books.has_defaults:
            budget = options["budget"] = self._budget()
        if books.chance(0.2):
            options["constraints"] = [self._callers_rule()]
        text = self._message()
        result = await self._start(text, options)
        self.results.append(result)
        result = await self._see_through(result, budget)
        while _can_be_retried(result) and books.chance(0.35):
            await self._settle()
            if books.chance(0.7):
                budget = _raised(budget)
            result = await self._see_through(await self._retry(self.results[-1], budget), budget)
        if books.chance(0.25):
            result = self.results[-1] = await self._surviving(lambda: self.team.undo(result), result)
            checks.of_any_result(self, result, budget)
        await self._settle()
        await checks.of_the_record(self, self.results[-1], budget)

    async def _see_through(self, result, budget):
        while result.pending:
            checks.of_any_result(self, result, budget)
            result = await self._decide(result)
        self.results[-1] = result
        checks.of_any_result(self, result, budget)
        checks.of_a_turn(self, result)
        return result

    async def _retry(self, result, budget):
        async def retry():
            now = await self.team.resume(result)  # a retry that crashed or was cancelled may have been recorded
            if len(now.trace) > len(result.trace):
                return now
            return await self.team.retry(now, budget)

        return await self._surviving(retry, result)

    def _budget(self):
        """At most two tight limits, and room in the others, so that runs get far enough to go wrong."""
        dice = self.dice
        tight = dice.choices(list(_ROOMY), k=dice.choice([0, 1, 2]))
        limits = _ROOMY | {name: dice.randrange(_ROOMY[name]) // 2 for name in tight}
        limits["spend"] = dice.choice([None, Decimal(limits["spend"]) / 1_000])
        return Budget(**limits, seconds=None)

    def _message(self):
        return self.books.new_message(banned=self.books.chance(0.1), states_a_rule=self.books.chance(0.3))

    def _callers_rule(self):
        rule = self.books.new_rule(by_caller=True)
        rule.in_force = True
        return rule.constraint

    def _what_came_before(self):
        books = self.books
        if not self.results:
            history = []
            for _ in range(self.dice.choice([0, 0, 1, 3])):
                history += [{"role": "user", "content": self._message()}, {"role": "assistant", "content": "I see."}]
                books.reached["history"] += 1
            return {"history": history, "conversation_budget": self.whole_budget}
        before = self.results[-1]
        options = {"after": before.run_id if self.store and books.chance(0.5) else before}
        known = [each.text for each in before.contract.constraints if each.text in books.rules]
        if known and books.chance(0.4):
            options["lift"] = [self.dice.choice(known)]
            books.rules[options["lift"][0]].in_force = False
            books.reached["a rule lifted by the caller"] += 1
        return options

    async def _start(self, text, options):
        if self.store or self.books.chance(0.8):
            return await self._surviving(lambda: self.team.run(text, **options), None)
        self.interrupted = True
        self.books.hears_at_once = False
        async with self.team.stream(text, **options) as stream:
            for _ in range(self.dice.randint(1, 80)):
                await anext(stream, None)
        self.books.hear_events(stream.result.run_id, stream.result.trace)
        return stream.result

    async def _decide(self, result):
        books = self.books
        decisions = {}
        for pending in self.dice.sample(result.pending, self.dice.randint(1, len(result.pending))):
            answers = [True, True, True, False, Deny("Not today.")] if pending.tool else [*pending.options, False]
            decisions[pending.id] = self.dice.choice(answers)
            if decisions[pending.id] is True:
                subject = subject_of(pending.tool, pending.agent, pending.arguments, pending.payload)
                books.approvals[subject, int(pending.arguments.get("amount", 0))] += 1
        rules = [self._callers_rule()] if books.chance(0.15) else []
        return await self._surviving(lambda: self.team.resume(result, decisions, constraints=rules), result)

    async def _settle(self):
        """A person looks unknown writes up, and records the truth on the run that made each."""
        books = self.books
        first_seen = {}
        for index, result in enumerate(self.results):
            for write in result.writes:
                first_seen.setdefault(write.key, index)
        for write in self.results[-1].writes:
            if write.state != "unknown":
                books.in_doubt.discard(write.key)
                continue
            books.in_doubt.add(write.key)
            if first_seen[write.key] == len(self.results) - 1 and books.chance(0.4):
                await self._record_the_truth(write.key)

    async def _record_the_truth(self, key):
        books = self.books
        happened = key in books.landed and books.landed[key].standing
        [asked] = [write for write in self.results[-1].writes if write.key == key]
        jots = []
        if asked.tool == "jot":
            made = (jot for jot in books.jots_in_doubt() if jot.run_id == self.results[-1].run_id)
            jots = [jot for jot in made if jot.item == int(asked.arguments["item"])][:1]
            happened = any(jot.landed for jot in jots)

        async def settle():
            now = await self.team.resume(self.results[-1])
            if any(write.key == key and write.state == "unknown" for write in now.writes):
                return await self.team.resume(now, settled={key: happened})
            return now

        self.results[-1] = await self._surviving(settle, None, may_cancel=False)
        books.unanswered.pop(key, None)
        for jot in jots:
            jot.is_known = True
        checks.of_the_writes(books, self.results[-1])
        if not happened:
            books.in_doubt.discard(key)

    async def _surviving(self, attempt, earlier, *, may_cancel=True):
        """Try until no crash comes between. A cancelled attempt has no result, so that needs a store or `earlier`."""
        books = self.books
        while True:
            task = asyncio.create_task(attempt())
            if may_cancel and (self.store or earlier) and books.chance(0.12):
                self._cancel_soon(task)
            await asyncio.wait([task])
            books.on_pause = None
            if not (task.cancelled() or isinstance(task.exception(), Crash)):
                books.hear_events(task.result().run_id, task.result().trace)
                return task.result()
            books.reached["a cancelled task" if task.cancelled() else "a crash"] += 1
            self.interrupted = True

    def _cancel_soon(self, task):
        pauses = iter(range(self.dice.randrange(20), -1, -1))

        def count_down():
            if next(pauses, None) == 0:
                task.cancel()

        self.books.hears_at_once = False
        self.books.on_pause = count_down


class HeardStore(SqliteStore):
    """A real store in memory, which tells the books what it is given."""

    def __init__(self, books):
        super().__init__(":memory:")
        self.books = books

    def _append(self, db, lease, position, events, summary):
        super()._append(db, lease, position, events, summary)
        self.books.hear_events(lease.run_id, self._read(db, lease.run_id, 0))


class NamedConversation(Conversation):
    """The same, with `conversation=`, `state=` and an allowance that may run out and be raised."""

    def __init__(self, seed):
        super().__init__(seed)
        self.store = HeardStore(self.books)
        self.team = self.team.replace(store=self.store)
        self.books.hears_at_once = False
        self.limit = self.dice.choice(["calls", "tokens", "spend"])
        self.allowance = self._allowance(self.dice.choice([1, 3, 100]))

    def _allowance(self, size):
        unit = {"calls": 6, "tokens": 20_000, "spend": Decimal("0.05")}[self.limit]
        return Allowance("tenant", **{self.limit: unit * size})

    def _what_came_before(self):
        options = super()._what_came_before()
        options.pop("after", None)
        if not self.results:
            options["allowances"] = [self.allowance]
        return options | {"conversation": "c", "state": {f"turn {len(self.results)}": True}}

    async def hold(self):
        await super().hold()
        used = sum(getattr(result.usage, self.limit) for result in self.results)
        counted = sum(getattr(each.used, self.limit) for each in await self.team.allowances())
        assert counted <= getattr(self.allowance, self.limit)
        assert counted == used or self.books.reached["a cancelled task"] or self.branches
        assert not any(each.held != NOTHING for each in await self.team.allowances())
        conversation = await self.team.conversation("c")
        assert list(conversation.shared_state) == [f"turn {number}" for number in range(len(self.results))]
        if any("the allowance" in gap for result in self.results for gap in result.gaps):
            self.books.reached["an allowance that ran out"] += 1
