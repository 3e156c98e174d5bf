import asyncio
import sqlite3
from collections import deque
from datetime import date
from fractions import Fraction
from ipaddress import ip_network
from pathlib import PurePosixPath
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import ForeignKey, create_engine, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

from swarm import Agent, call, tool
from swarm.records.data import plain
from tests.kit import scripted

SALES = pd.DataFrame({"region": ["north", "south"], "year": [2026, 2027], "sold": [3, 5]})
DAYS = pd.to_datetime(["2027-01-02", None])
MIDNIGHT = "2027-01-02T00:00:00"


def fact(fn, **options):
    team = scripted([call("work"), "Done."], [Agent("a", tools=[tool(fn, name="work", **options)])])
    return team.run_sync("go").contract.facts[-1]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (SALES[["sold"]], {"sold": [3, 5]}),
        (SALES["sold"], [3, 5]),
        (SALES.iloc[0], {"region": "north", "year": 2026, "sold": 3}),
        (SALES.groupby("region")["sold"].sum(), {"region": ["north", "south"], "sold": [3, 5]}),
        (SALES.groupby(["region", "year"]).sum(), SALES.to_dict("list")),
        (SALES.groupby("year").agg({"sold": ["max"]}), {"year": [2026, 2027], "sold.max": [3, 5]}),
        (SALES.set_index("sold", drop=False)[["sold"]], {"sold.1": [3, 5], "sold": [3, 5]}),
        (SALES[SALES.sold > 3][["sold"]], {"index": [1], "sold": [5]}),
        (SALES.groupby(["region", "year"])["sold"].sum().to_dict(), {"north.2026": 3, "south.2027": 5}),
        ({1: "a", "1": "b", None: "c"}, {"1": "a", "1.1": "b", "None": "c"}),
        (SALES[["sold"]].dtypes, {"sold": "int64"}),
        (SALES[["sold", "sold"]], {"sold": [3, 5], "sold.1": [3, 5]}),
        (SALES[["sold"]].iloc[:0], {"sold": []}),
        (pd.Series([1, 2], ["a", "a"]), {"index": ["a", "a"], "value": [1, 2]}),
        (pd.Series([1], DAYS[:1]), {MIDNIGHT: 1}),
        (pd.DataFrame({"day": DAYS, "n": pd.array([1, None])}), {"day": [MIDNIGHT, None], "n": [1, None]}),
        ({pd.Timestamp("2027-01-02"): np.int64(1)}, {MIDNIGHT: 1}),
        (pd.Timestamp("2027-01-02", tz="Europe/Paris"), MIDNIGHT + "+01:00"),
        ([pd.Period("2027-01"), pd.Interval(1, 2), pd.Timedelta(days=1)], ["2027-01", "(1, 2]", "P1D"]),
        (np.array(["2027-01-02", "NaT"], "datetime64[ns]"), [MIDNIGHT, None]),
        (np.datetime64("2027-01-02T00:00:00.000000001"), MIDNIGHT + ".000000001"),
        ([np.timedelta64(10**9, "ns"), np.timedelta64(2, "M")], ["PT1S", "2 months"]),
        (np.array([("Ada", 3)], [("name", "U3"), ("n", int)]), [{"name": "Ada", "n": 3}]),
        ([np.eye(1), np.longdouble(2), np.bool_(True), np.ma.array([1], mask=[True])], [[[1.0]], 2.0, True, [None]]),
        ([deque([1]), range(2), {"a": 1}.values(), SimpleNamespace(a=1)], [[1], [0, 1], [1], {"a": 1}]),
        ([Fraction(1, 3), ip_network("10.0.0.0/8"), PurePosixPath("a/b")], ["1/3", "10.0.0.0/8", "a/b"]),
    ],
)
def test_result_keeps_its_labels_and_dates(value, expected):
    assert fact(lambda: value).value == expected


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customers"
    id: Mapped[int] = mapped_column(primary_key=True)
    since: Mapped[date]
    orders: Mapped[list["Order"]] = relationship(back_populates="customer")


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer_id: Mapped[int] = mapped_column(ForeignKey("customers.id"))
    customer: Mapped[Customer] = relationship(back_populates="orders")


@pytest.fixture
def session(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/shop.sqlite")
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        session.add(Customer(id=1, since=date(2027, 1, 2), orders=[Order(id=7)]))
        session.commit()
        yield session
    engine.dispose()


def test_mapped_object_gives_its_columns_and_loaded_relationships(session):
    customer = session.get(Customer, 1)
    assert plain(customer) == {"id": 1, "since": "2027-01-02"}
    assert customer.orders[0].customer is customer
    assert plain(customer)["orders"] == [{"id": 7, "customer_id": 1, "customer": {"id": 1}}]


def test_mapped_object_that_can_no_longer_be_read_is_refused(session):
    customer = session.get(Customer, 1)
    session.commit()
    session.close()
    with pytest.raises(ValueError, match="DetachedInstanceError"):
        plain(customer)


def test_rows_keep_every_column(session):
    joined = session.execute(select(Customer.id, Order.id).join(Order)).all()
    assert [list(row.values()) for row in plain(joined)] == [[1, 7]]
    assert plain(session.execute(text("select 1 as keys, 2 as count")).one()) == {"keys": 1, "count": 2}
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    assert plain(database.execute("select 1 as id, 2 as id").fetchone()) == {"id": 1, "id.1": 2}
    database.close()


class Unspeakable(Exception):
    def __str__(self):
        raise KeyError


@pytest.mark.parametrize(
    "error", [KeyError("id"), SystemExit(2), asyncio.CancelledError(), Unspeakable(), ValueError("db://ada:hunter2@x")]
)
def test_result_that_raises_when_read_fails_the_call_and_not_the_run(error):
    class Row:
        def __getattr__(self, name):
            raise error

    failure = fact(lambda: {"row": Row()})
    assert (failure.failed, type(error).__name__ in failure.value, "hunter2" in failure.value) == (True, True, False)


@pytest.mark.parametrize("make", [object, Mock, lambda: range(10**12), lambda: 10**5000, lambda: [iter("a")]])
def test_value_with_no_form_as_data_is_refused(make):
    with pytest.raises(ValueError, match="not JSON data"):
        plain(make())
