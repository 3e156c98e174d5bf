from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import itertools
import json
import sqlite3
import threading
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Annotated, Optional

import pandas as pd
import pytest
from pydantic import BaseModel, Field
from sqlalchemy import create_engine, text

from swarm import Agent, Context, SwarmError, Tool, call, tool
from tests.kit import refusals, scripted

if TYPE_CHECKING:
    from shop import Deps, Order


def run(made, *arguments):
    calls = [call(made.name, **each) for each in arguments or [{}]]
    return scripted([*calls, "Done."], [Agent("a", tools=[made])]).run_sync("go")


def value(made, **arguments):
    return run(made, arguments).contract.facts[-1].value


def passing(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


class Wrapper:
    """Not for the model."""

    def __init__(self, fn):
        functools.update_wrapper(self, fn)

    def __call__(self, *args, **kwargs):
        return self.__wrapped__(*args, **kwargs)


def year(day: date) -> Order:
    """The year."""
    return day.year


def year_for(day: date, key: Deps):
    """The year.

    Args:
        key: The secret.
    """
    return day.year


def year_with(key: Deps, day: date):
    """The year.

    :param key: The secret.
    """
    return day.year


@dataclass
class Calendar:
    def __call__(self, day: date):
        """The year."""
        return day.year

    @passing
    async def method(self, day: date):
        """The year."""
        return day.year

    @tool
    def decorated(self, day: date):
        """The year."""
        return day.year

    @tool
    @classmethod
    def of_class(cls, day: date):
        """The year."""
        return day.year

    @classmethod
    @tool
    def of_class_outside(cls, day: date):
        """The year."""
        return day.year

    @tool
    @staticmethod
    def static(day: date):
        """The year."""
        return day.year


@pytest.mark.parametrize(
    "given",
    [
        passing(year),
        Wrapper(year),
        functools.cache(year),
        functools.partial(year_for, key="secret"),
        passing(functools.partial(year_for, key="secret")),
        functools.partial(Wrapper(functools.partial(year_for, key="other")), key="secret"),
        functools.update_wrapper(functools.partial(year_for, key="secret"), year_for),
        functools.partial(year_with, "secret"),
        Calendar(),
        functools.partial(Calendar()),
        Calendar().method,
        Calendar().decorated,
        Calendar.of_class,
        Calendar().of_class_outside,
        Calendar().static,
    ],
)
def test_any_callable_becomes_the_tool_that_its_author_meant(given):
    (made,) = Agent("a", tools=[given]).toolbox.values()
    assert (made.description, made.schema["properties"]) == ("The year.", {"day": {"type": "string", "format": "date"}})
    assert value(made, day="2027-01-02") == 2027


def orders(status: str, customer: str, log: list):
    log.append(customer)
    return customer


def test_model_can_neither_see_nor_replace_what_a_partial_binds():
    log = []
    bound = functools.partial(orders, customer="c-17", log=log)
    listing = {"properties": {"status": {}, "customer": {}}, "required": ["customer"]}
    for made in (tool(bound), Tool.from_schema("t", "", listing, bound), Tool.from_schema("t", "", {}, bound)):
        result = run(made, {"status": "open", "customer": "c-99"}, {"status": "open"})
        assert ("customer" in json.dumps(made.schema), result.contract.value(made.name)) == (False, "c-17")
    assert log == ["c-17"] * 3


def test_bound_values_identify_a_write_as_they_were_when_it_was_built():
    log = []
    made = tool(functools.partial(orders, customer="c-17", log=log), effect="order")
    assert (refusals(run(made, {"status": "a"}, {"status": "a"})), log) == (["duplicate"], ["c-17"])
    assert made.validate({"status": "a"}) == {"status": "a", "customer": "c-17", "log": []}
    assert list(tool(functools.partial(year_for, key=object())).validate({"day": "2027-01-02"})) == ["day"]


def test_hooks_get_what_the_tool_binds_and_keep_what_they_bind():
    def over(amount, limit, account):
        return amount > limit and account is bank

    bank = object()
    pay = functools.partial(lambda amount, limit, account: "paid", account=bank)
    made = tool(pay, name="pay", effect="money", approval=functools.partial(over, limit=10))
    assert len(run(made, {"amount": 50, "limit": 99}).pending) == 1


class Till:
    def __init__(self):
        self.paid = []

    def look(self, amount):
        return amount in self.paid and "found"

    @tool(effect="money", confirm=look)
    def pay(self, amount: int):
        self.paid.append(amount)
        raise ConnectionError


def test_decorated_method_and_its_hooks_belong_to_their_own_instance():
    first = Till()
    made = first.pay
    second = copy.deepcopy(first)
    assert run(second.pay, {"amount": 5}).writes[0].state == "confirmed"
    assert (first.paid, second.paid, first.pay is made) == ([], [5], True)
    assert Calendar().decorated(date(2027, 1, 2)) == Calendar.decorated(Calendar(), date(2027, 1, 2)) == 2027


def test_read_tool_serves_as_a_hook():
    def pay(amount: int, note: str):
        raise ConnectionError

    made = tool(pay, effect="money", confirm=tool(lambda amount: amount, name="find"))
    assert run(made, {"amount": 5, "note": ""}).writes[0].state == "confirmed"


@pytest.mark.parametrize(
    "annotation",
    [
        "Context[Deps]",
        "Context[shop.Deps] | None",
        "Optional[Context[Deps]]",
        "Annotated[Context, 'the run']",
        Context["Deps"],
        Context | None,
        Optional["Context[Deps]"],
    ],
)
def test_context_is_known_however_it_is_written(annotation):
    def who(run=None):
        return run.agent

    who.__annotations__ = {"run": annotation, "return": "shop.Order"}
    made = tool(who)
    assert (made.schema["properties"], made.hooks["run"].takes_context, value(made)) == ({}, True, "a")


def test_postponed_annotation_finds_a_type_in_its_function_or_class():
    class Local(BaseModel):
        n: int

    class Desk:
        class Inner(BaseModel):
            n: int

        def inner(self, given: Inner):
            return given.n

    def local(given: list[Local]):
        return given[0].n

    assert (value(tool(local), given=[{"n": 1}]), value(tool(Desk().inner), given={"n": 2})) == (1, 2)


def needs_order(order: Order): ...


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Agent("a", tools=[Till.pay]), r"Give it as Till\(...\).pay"),
        (lambda: Agent("a", tools=[Till.look]), "needs its instance"),
        (lambda: tool(needs_order), "the type of 'order' cannot be read.*TYPE_CHECKING"),
        (lambda: tool(passing(tool(year, effect="x"))), "already a tool"),
        (lambda: tool(functools.partial(tool(year, effect="x"), day=1)), "already a tool"),
        (lambda: tool(functools.partial(year, kye="secret")), "^(?!.*secret).*signature cannot be read"),
        (lambda: tool(year, effect="x", undo=lambda day, /: 1), "only by position"),
        (lambda: tool(year, effect="x", repeatable="always"), "Give True, False or"),
    ],
)
def test_callable_that_cannot_be_what_was_meant_is_refused(make, message):
    with pytest.raises(SwarmError, match=message):
        make()


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    city (str): Where,\n        by name.\n\nKeyword Args:\n    days: How long.",
        "Parameters\n----------\ncity : str\n    Where,\n    by name.\n\nOther Parameters\n---\ndays\n    How long.",
        ":param str city: Where,\n    by name.\n:keyword days: How long.\n:type days: int",
        "@param city: Where,\n    by name.\n@param days: How long.",
        "## Arguments\n- `city`: Where,\n  by name.\n- **days** - How long.",
    ],
)
@pytest.mark.parametrize("rest", ["Only in France.", "Note:\n    city: is no entry here.", "Returns\n-------\ndays"])
def test_every_word_of_a_docstring_reaches_the_model_once(section, rest):
    def weather(city: str, days: int): ...

    weather.__doc__ = f"Weather.\n\n{section}\n\n{rest}"
    made = tool(weather)
    assert [each["description"] for each in made.schema["properties"].values()] == ["Where,\nby name.", "How long."]
    assert made.description == f"Weather.\n{rest}"


def test_words_in_annotations_and_entries_for_no_parameter_are_kept():
    def weather(city: Annotated[str, "A city."] | None, days: Annotated[int, Field(description="Days.")]):
        """Args:
        days: At most 7.
        unit: Always Celsius.
        """

    made = tool(weather)
    assert [each["description"] for each in made.schema["properties"].values()] == ["A city.", "Days.\nAt most 7."]
    assert made.description == "unit: Always Celsius."


def sending(sent):
    yield sent.append(threading.current_thread()) or "sent"


async def sending_async(sent):
    yield sent.append(None) or "sent"


async def returning(make, sent):
    return make(sent)


async def sending_once(sent):
    return [sent.append(None) or "sent"]


class Sender:
    async def __call__(self, sent):
        yield sent.append(None) or "sent"


@pytest.mark.parametrize(
    ("fn", "is_async"),
    [
        (sending, False),
        (lambda sent: map(next, [sending(sent)]), False),
        (passing(sending_async), False),
        (passing(functools.partial(returning, sending)), False),
        (sending_async, True),
        (Sender(), True),
        (functools.partial(returning, sending), True),
        (functools.partial(returning, sending_once), True),
    ],
)
def test_body_of_a_lazy_write_runs_and_never_blocks_the_loop(fn, is_async):
    sent = []
    made = tool(functools.partial(fn, sent=sent), name="send", effect="email")
    assert (value(made), len(sent), inspect.iscoroutinefunction(made.hooks["run"].fn)) == (["sent"], 1, is_async)
    assert threading.current_thread() not in sent


def test_generator_that_returns_keeps_that_too():
    def count(to: int):
        yield from range(to)
        return "end"

    assert (value(tool(count), to=0), value(tool(count), to=1)) == ("end", [0, "end"])


def test_write_that_does_not_run_to_its_end_is_not_confirmed():
    def breaks():
        yield "one"
        raise ConnectionError

    def finds_nothing():
        yield from ()

    for fn in (breaks, lambda: itertools.count(), contextlib.contextmanager(breaks)):
        assert run(tool(fn, name="send", effect="email")).writes[0].state == "unknown"
    assert run(tool(breaks, effect="email", confirm=finds_nothing)).writes[0].state == "failed"


def test_cursors_are_read_with_their_columns_and_one_without_rows_is_left_alone():
    database = sqlite3.connect(":memory:", check_same_thread=False)
    connection = create_engine("sqlite://", creator=lambda: database).connect()

    def query():
        return database.execute("select 1 as id")

    def execute(sql: str):
        return connection.execute(text(sql))

    rows = tool(lambda: pd.DataFrame({"id": [1]}).itertuples(index=False), name="rows")
    assert value(tool(query)) == value(tool(execute), sql="select 1 as id") == value(rows) == [{"id": 1}]
    assert run(tool(execute, effect="data"), {"sql": "create table t (id)"}).writes[0].state == "confirmed"
    connection.close()
    database.close()
