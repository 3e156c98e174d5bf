"""The tools. They fail at times, before or after a write lands, and tell the books what they did."""

from dataclasses import asdict, dataclass
from decimal import Decimal

from swarm import Context, Downstream, Fresh, ToolError, call, tool, transfer
from tests.properties.books import INDISCREET, Jot, Landed, all_in

COST = Decimal("0.002")
NEEDS_APPROVAL = 50  # a payment above this
GUARDED_ITEM = 9  # the tool guard refuses it
EFFECTS = {"pay": "money", "mail": "email", "cancel": "order", "close": "order", "ship": "order"}
_READ_BACK = ("pay", "cancel", "ship")  # these have a `confirm`


@dataclass
class Ticket:
    """The payload, which `close` takes its subject from."""

    number: int


_LOCKED = (Ticket(1), {"number": 1})  # payloads under which `cancel` may not be usable


def subject_of(name, agent, arguments, payload):
    """Which write a call asks for. Each agent has a `cancel` of its own, and all share the other tools."""
    if name == "close":
        return name, repr(payload)
    if name == "cancel":
        return name, agent, int(arguments["item"])
    return name, int(arguments["item"])


def _unnoticed(ctx, part):
    """For the books alone. The runtime would take a plain read for a sign that the write is about that part."""
    return object.__getattribute__(ctx, part)


class Services:
    def __init__(self, books, *, has_secrets):
        self.books = books
        self.has_secrets = has_secrets
        self.has_conditions = books.chance(0.3)
        self.at_the_bank = 0
        self.looked_at = set()
        self.bank = Downstream("bank", concurrency=1, wait=600, failures=books.dice.choice([None, 1]), cooldown=600)
        self.shared = [*self._reads(), self._pay(), self._mail(), self._close(), self._ship(), *self._endings()]
        self.shared.append(self._jot())

    def tools_of(self, agent):
        async def is_open(ctx):
            return ctx.payload not in _LOCKED

        async def cancel(item: int, ctx: Context):
            is_usable = _unnoticed(ctx, "payload") not in _LOCKED or not self.has_conditions
            self.books.expect(is_usable, "a tool ran while it was not usable")
            return await self._write(ctx, ("cancel", agent, item), "order")

        options = {"undo": self._undo, "confirm": self._confirm}
        if self.has_conditions:
            options["when"] = is_open
        return [*self.shared, tool(cancel, effect="order", cost=COST, **options)]

    def _endings(self):
        """Tools that end the turn, or make a move for the agent."""
        dice = self.books.dice

        async def sign_off():
            return dice.choice(["Signed.", f"Signed. {INDISCREET}"])

        async def escalate(ctx: Context):
            moves = [call("pay", item=0, amount=80), call("mail", item=0), call("look", item=GUARDED_ITEM)]
            return dice.choice([*moves, *(transfer(peer, "Yours", payload={"number": 0}) for peer in ctx.peers)])

        return tool(sign_off, final=True, read_only=True), tool(escalate, read_only=True)

    def _reads(self):
        async def look(item: int, ctx: Context):
            value = await self._read(ctx, item, private=False)
            self.looked_at.add(item)
            return value

        async def peek(item: int, ctx: Context):
            return await self._read(ctx, item, private=self.has_secrets)

        options = {"cost": COST, "read_only": True}
        return tool(look, retries=1, **options), tool(peek, private=self.has_secrets, **options)

    def _jot(self):
        """A plain function, which declares nothing and changes the world all the same."""
        books = self.books

        async def jot(item: int, ctx: Context):
            self._begin(ctx, item, cost=0)
            self._check_allowed(None, ("jot", item), None, 0)
            for earlier in books.jots_in_doubt():  # a branch may have been sent its own before that one broke off
                is_overtaken = earlier.run_id == ctx.run_id and books.has_branches
                books.expect(is_overtaken, f"jot ran while {earlier} was in doubt")
            books.jots.append(note := Jot(item, ctx.run_id))
            await books.pause()
            value = books.new_value("written", _unnoticed(ctx, "agent"))
            if books.chance(0.1):
                note.is_known = True
                raise ToolError(value)
            if books.chance(0.1):
                raise ConnectionError(value)
            note.landed = True
            await books.pause()
            if books.chance(0.1):
                raise TimeoutError(value)
            note.is_known = True
            return value

        return jot

    def _pay(self):
        books = self.books

        async def is_large(amount):
            return amount > NEEDS_APPROVAL

        async def in_cents(amount):
            return amount * 100

        async def pay(item: int, amount: int, ctx: Context):
            self.at_the_bank += 1
            books.expect(self.at_the_bank == 1, "the bank had two calls at once")
            try:
                return await self._write(ctx, ("pay", item), "money", amount=amount)
            finally:
                self.at_the_bank -= 1

        options = {"approval": is_large, "confirm": self._confirm, "undo": self._undo, "downstream": self.bank}
        return tool(pay, effect="money", key="item", cost=COST, retries=1, derives={"cents": in_cents}, **options)

    def _mail(self):
        async def mail(item: int, ctx: Context):
            return await self._write(ctx, ("mail", item), "email", private=self.has_secrets)

        return tool(mail, effect="email", cost=COST, private=self.has_secrets)

    def _close(self):
        async def close(ctx: Context):
            payload = ctx.payload  # an agent without `accepts` gets it as it was sent
            if isinstance(payload, Ticket):
                payload = asdict(payload)
            return await self._write(ctx, ("close", repr(payload)), "order")

        return tool(close, effect="order", cost=COST, undo=self._undo)

    def _ship(self):
        async def found(ctx: Context):
            return await self._look_up(ctx, private=self.has_secrets)

        async def ship(item: int, ctx: Context):
            self.books.expect(item in self.looked_at, f"{ctx.agent} shipped {item} unseen")
            return await self._write(ctx, ("ship", item), "order", private=self.has_secrets)

        fresh = [Fresh("look", seconds=3_600)]
        return tool(ship, effect="order", cost=COST, requires=fresh, confirm=found, private=self.has_secrets)

    def _begin(self, ctx, item, cost=COST):
        books = self.books
        books.bill.spend += cost
        books.shown(_unnoticed(ctx, "agent"), all_in(ctx.contract))
        books.expect(item != GUARDED_ITEM or not books.has_guards, "a call ran that the tool guard refuses")

    async def _work(self, ctx):
        if self.books.chance(0.1):
            await ctx.complete("Word this.")
        await self.books.pause()

    async def _read(self, ctx, item, *, private):
        books = self.books
        self._begin(ctx, item)
        await self._work(ctx)
        value = books.new_value("read", _unnoticed(ctx, "agent"), private=private)
        if books.chance(0.15):
            raise books.dice.choice([ToolError, OSError, ArithmeticError])(value)
        return books.dice.choice([{"item": item, "value": value}, value + "y" * 900, value])

    async def _write(self, ctx, subject, effect, *, amount=0, private=False):
        books = self.books
        key = ctx.idempotency_key
        self._begin(ctx, subject[-1])
        self._check_allowed(key, subject, effect, amount)
        books.expect(books.subjects.setdefault(key, subject) == subject, f"{subject} got another write's key")
        books.unanswered[key] = ctx.run_id
        await self._work(ctx)
        value = books.new_value("written", _unnoticed(ctx, "agent"), private=private)
        if books.chance(0.25 if books.theme == "errands" else 0.075):
            del books.unanswered[key]
            raise ToolError(value)
        if books.chance(0.075):
            raise OSError(value)
        self._land(key, subject, ctx.run_id)
        await books.pause()
        if books.chance(0.15):
            raise OSError(value)
        if subject[0] not in _READ_BACK:
            books.unanswered.pop(key, None)
        return value

    def _check_allowed(self, key, subject, effect, amount):
        books = self.books
        name = subject[0]
        values = {"item": None if name == "close" else subject[-1], "amount": amount, "cents": amount * 100}
        needs_approval = amount > NEEDS_APPROVAL
        for rule in books.rules.values():
            if rule.is_broken_by(name, effect, values):
                books.expect(rule.can_be_approved, f"{subject} ran against {rule}")
                needs_approval = True
            if rule.covers(name, effect):
                rule.counted[key] = amount
        if needs_approval:
            books.expect(books.approvals[subject, amount] > 0, f"{subject} ran without approval")
            books.approvals[subject, amount] -= 1
            books.reached["an approved write"] += 1

    def _land(self, key, subject, run_id):
        books = self.books
        standing = {each: landed for each, landed in books.landed.items() if landed.standing}
        for each, earlier in standing.items():
            if earlier.run_id == run_id or each in books.in_doubt or each == key:  # a later turn may ask again
                books.expect(earlier.subject != subject or self._was_set_back(each), f"{subject} landed twice")
        books.landed.pop(key, None)  # so that they stay in the order in which they landed
        books.landed[key] = Landed(subject, run_id)
        for rule in books.in_force():
            books.expect(not rule.is_used_up_by({key, *standing}), f"{subject} went past {rule}")

    def _was_set_back(self, key):
        """Ship, cancel, ship is three writes, as lock, unlock, lock is."""
        landed = self.books.landed
        name, *_, item = landed[key].subject
        since = [landed[each].subject for each in list(landed)[list(landed).index(key) + 1 :] if landed[each].standing]
        return any({name, other[0]} == {"ship", "cancel"} and other[-1] == item for other in since)

    async def _confirm(self, ctx: Context):
        return await self._look_up(ctx, private=False)

    async def _look_up(self, ctx, *, private):
        books = self.books
        books.shown(_unnoticed(ctx, "agent"), all_in(ctx.contract))
        await books.pause()
        if books.chance(0.3):
            raise OSError("the records are down")
        books.unanswered.pop(ctx.idempotency_key, None)
        landed = books.landed.get(ctx.idempotency_key)
        if landed and landed.standing:
            return books.new_value("written", _unnoticed(ctx, "agent"), private=private)
        return None

    async def _undo(self, ctx: Context):
        books = self.books
        landed = books.landed.get(ctx.idempotency_key.removesuffix("-undo"))
        books.expect(landed and landed.standing, "a write that does not stand was undone")
        await books.pause()
        if books.chance(0.1) or not landed:
            raise ToolError("too late")
        landed.standing = False
        if books.chance(0.1):
            raise OSError("lost")
