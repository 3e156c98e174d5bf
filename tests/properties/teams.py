"""A random team, with the code that a user would write for it: guards, intake, a Python agent, a carry policy."""

import asyncio

from msgspec.structs import replace

from swarm import Agent, Cap, Guards, Join, Message, Retry, Swarm, Veto, call, confirmed, delegate, finish, transfer
from tests.properties.books import BANNED, INDISCREET, INNER, OUTER, TURNED_BACK, all_in, marks_in
from tests.properties.players import REVIEWER, SHADY, Player
from tests.properties.services import GUARDED_ITEM, Services, Ticket

NESTED_CALLS = 6  # the cap on one call of the nested team


def cast(books):
    return _obvious(books) if books.has_defaults else _elaborate(books)


def _obvious(books):
    """Its model passes for a real one, so it is the intake too, and is reminded of open work."""
    books.has_intake = books.reads_late = True
    model = Player(books, carries_rules=not books.has_branches).model("first", scripted=False)
    services = Services(books, has_secrets=False)
    books.sees = dict.fromkeys(OUTER + INNER)

    def agents(names, *more_tools, delegates=False):
        others = {name: [other for other in names if other != name and delegates] for name in names}
        return [Agent(name, tools=[*services.tools_of(name), *more_tools], delegates=others[name]) for name in names]

    desk = []
    if books.has_branches and books.chance(0.6):
        nested = Swarm(agents(INNER), "mesh", model=model)
        desk = [nested.as_tool("desk", "The back office.", cap=Cap(calls=NESTED_CALLS))]
    names = OUTER[: books.dice.randint(2, 4)]
    return Swarm(agents(names, *desk, delegates=books.has_branches), _routes(books.dice, names), model=model)


def _elaborate(books):
    dice = books.dice
    branches = books.has_branches
    books.has_guards = books.chance(0.6)
    books.guards_results = books.has_guards and books.chance(0.5)
    books.has_intake = books.chance(0.6)
    has_secrets = books.chance(0.6)
    carry = dice.choice(["contract", "contract", "transcript", "summary", _carry])
    player = Player(books, carries_rules=carry == "contract" and not branches)
    services = Services(books, has_secrets=has_secrets)
    settings = {"carry": carry, "guards": _guards(books), "model": player.model("first"), "recover": books.chance(0.5)}
    books.model = settings["model"]
    if books.chance(0.3):
        settings["model"] = [settings["model"], player.model("fallback")]

    desk = []
    if branches and books.chance(0.6):
        inner = _agents(books, INNER, services, [], delegates=books.chance(0.3))
        nested = Swarm(inner, "mesh", wrap_up=books.chance(0.3), **settings)
        desk = [nested.as_tool("desk", "The back office.", cap=Cap(calls=NESTED_CALLS))]
    names = OUTER[: dice.randint(2, 4)]
    intake = dice.choice([_intake(books), player.model("intake")]) if books.has_intake else None
    books.reads_late = books.has_intake and not callable(intake)
    return Swarm(
        _agents(books, names, services, desk, delegates=branches and (books.theme == "panels" or books.chance(0.5))),
        _routes(dice, names),
        intake=intake,
        returns=dice.choice(["any", "any", "any", "sender", "never", 2]),
        room=dice.choice([96_000, 3_000]),
        wrap_up=books.chance(0.5),
        restart=books.chance(0.2),
        width=dice.randint(1, 3),
        depth=dice.randint(1, 2),
        done_when=dice.choice([(), (), (), _is_paid]),
        **settings,
    )


def _routes(dice, names):
    routes = {name: set(dice.sample(names, dice.randint(0, len(names)))) - {name} for name in names}
    for index, name in enumerate(names[1:], 1):
        routes[dice.choice(names[:index])].add(name)
    routes[names[0]].add(names[1])
    return {name: sorted(peers) for name, peers in routes.items()}


def _agents(books, names, services, more_tools, *, delegates):
    dice = books.dice
    agents = []
    for name in names:
        others = [other for other in names if other != name]
        books.sees[name] = dice.choice([None, None, others[:1], []]) if services.has_secrets else None
        options = {"sees": books.sees[name], "cap": dice.choice([None] * 4 + [Cap(calls=8), Cap(tokens=60_000)])}
        if delegates:
            reviewer = REVIEWER if REVIEWER in others else others[0]
            joins = [Join(), Join(quorum=1), Join(retries=1), Join(reads=False), Join(conflict=others)]
            joins += [Join(conflict="person"), Join(conflict=Veto(reviewer)), Join(conflict=_first_by_name)] * 2
            options |= {"delegates": others, "join": dice.choice(joins)}
        if name == names[0]:
            options["can_finish"] = books.chance(0.8)
        elif books.chance(0.5):
            options["accepts"] = Ticket
        if name == "c" and books.chance(0.5):
            options |= {"run": _clerk(books, options.get("delegates", [])), "cap": None}
        elif books.dice_for("relay", name).random() < 0.2:
            options |= {"run": _relay(books), "for_model": True}
        agents.append(Agent(name, tools=[*services.tools_of(name), *more_tools], **options))
    return agents


def _clerk(books, delegates):
    async def clerk(ctx):
        books.shown(ctx.agent, all_in(ctx.contract) + repr([(each.text, each.value) for each in ctx.results]))
        books.reached["a Python agent"] += 1
        dice = books.dice_for(ctx.run_id, ctx.contract.version, len(ctx.results))
        if dice.random() < 0.1:
            raise ArithmeticError
        if dice.random() < 0.2:
            await ctx.complete("What next?")
        item = dice.randrange(2)
        ticket = {"number": item}
        moves = [call("mail", item=item), call("pay", item=item, amount=80), call("peek", item=item), call("close")]
        moves += [transfer(peer, "Yours", payload=ticket) for peer in ctx.peers]
        moves += [delegate(peer, "task 0", payload=ticket) for peer in delegates[:1]]
        while dice.random() < 0.4:
            results = await asyncio.gather(*map(ctx.call, dice.sample(moves, dice.choice([1, 1, 2]))))
            books.reached["an awaited call"] += 1
            books.shown(ctx.agent, repr([(each.text, each.value) for each in results]))
            if dice.random() < 0.3:
                await ctx.complete("And now?")
        return dice.sample([*moves, finish("Filed."), finish("Filed.")], dice.choice([1, 1, 2]))

    return clerk


def _relay(books):
    """A loop of its own around the model, as an adopted agent has."""

    async def relay(ctx):
        request = ctx.request

        async def send(cap, on_text):
            books.reached["a function for a model"] += 1
            return await books.model.complete(replace(request, max_output_tokens=cap))

        while (reply := await ctx.model_call(send, [request.text, request.tools], speaks=True)).calls:
            results = await asyncio.gather(*map(ctx.call, reply.calls))
            told = [Message("tool", each.text) for each in results]
            request = replace(request, messages=(*request.messages, Message("assistant", "", reply.calls), *told))
        return reply.text

    return relay


def _guards(books):  # noqa: C901 (five guards)
    no = books.dice.choice([False, Retry(TURNED_BACK)])
    asks_a_model = books.chance(0.3)

    async def on_input(text, ctx):
        if books.dice_for("guard", ctx.run_id, text).random() < 0.08:
            for rule in books.rules_in(text):  # a message that never passes is left out, like a refused one
                rule.message.held_up |= rule.in_force
                rule.in_force = False
            raise OSError("the moderation service is down")
        if BANNED in text:
            return "No passwords."
        for message in books.messages_in(text):
            message.guarded = True
        for rule in books.rules_in(text):
            rule.in_force |= rule.message.held_up
            rule.message.held_up = False
        return None

    async def on_tool(call):
        return no if call.arguments.get("item") == GUARDED_ITEM else None

    async def on_transfer(call):
        return no if call.arguments.get("reason") == SHADY else None

    async def on_result(result):
        luck = books.dice_for("result", result.text).random()
        if luck < 0.01:
            raise OSError("the scanner is down")
        if luck < 0.1:
            return no
        books.let_through(result.text)
        return None

    async def on_output(text, ctx):
        if asks_a_model:
            await ctx.complete("Is this polite?")
        return no if INDISCREET in text else None

    if not books.has_guards:
        return Guards()
    results = [on_result] if books.guards_results else []
    return Guards(input=on_input, tool=on_tool, transfer=on_transfer, result=results, output=on_output)


def _intake(books):
    async def intake(text, ctx):
        books.shown_to_intake(text)
        if books.dice_for("intake", ctx.run_id, text).random() < 0.12:
            raise OSError("the classifier is down")
        for message in books.messages_in(text):
            message.read = True
        return [rule.constraint for rule in books.rules_in(text)]

    return intake


async def _carry(contract):
    return f"Handed over: {marks_in(all_in(contract))}"


async def _first_by_name(name, values):
    return min(values)


async def _is_paid(contract):
    """Something was paid."""
    return confirmed("money")(contract)
