import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm_contracts.compact import compact, leaves, quoted, unpacked
from swarm_contracts.shown import Item, Shown, Wanted
from tests.contracts.reading import read

texts = st.text('ab1.,|:"{[]} \n', max_size=3) | st.sampled_from(["true", "null", "1e3", "12:30"])
values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab") | texts, inner, max_size=2),
    max_leaves=8,
)
cells = values | st.just("2031-05-04")
records = st.fixed_dictionaries({"a": cells, "b c": st.just("long enough"), "d": st.fixed_dictionaries({"e": cells})})
tables = st.lists(records, max_size=3) | st.lists(st.fixed_dictionaries({"a": cells}), max_size=3)
seeded = settings(max_examples=300, derandomize=True, database=None, deadline=None)


def by_id(rows):
    return {f"r{at}": row | {"id": f"r{at}"} for at, row in enumerate(rows)}


def by_position(rows):
    return {str(at): row for at, row in enumerate(rows)}


def test_like_records_become_a_table_with_their_field_names():
    rows = [{"id": "a", "price": {"usd": 3}}, {"id": "b 2", "price": {"usd": "4"}}]
    assert compact(rows) == '[id price{usd}|a 3|"b 2" "4"]'


def test_value_that_every_record_has_stands_once():
    rows = [{"id": name, "day": "2031-05-04", "n": 1} for name in "ab"]
    assert compact(rows) == "[each(day:2031-05-04) id n|a 1|b 1]"
    assert compact([{"day": "2031-05-04"}] * 2) == "[day|2031-05-04|2031-05-04]"
    assert compact([{"id": "a", "n": 1}] * 9 + [{"id": "a", "n": True}]).startswith("[each(id:a) n|1|")


def test_keys_that_repeat_a_field_stand_once():
    cards = {"a": {"id": "a", "usd": 3}, "b": {"id": "b"}}
    assert compact(cards) == "{by(id)[{id:a usd:3} {id:b}]}"
    assert compact(cards | {"c": {"id": "d"}}) == "{a:{id:a usd:3} b:{id:b} c:{id:d}}"


def test_groups_of_records_differ_from_records_that_hold_lists():
    assert compact([[{"a": 1}], [{"a": 2}]]) != compact([{"a": [1]}, {"a": [2]}])


@seeded
@given(values | tables | st.lists(tables, max_size=3) | tables.map(by_id) | tables.map(by_position))
def test_value_can_be_read_back(value):
    assert json.dumps(read(compact([value])), sort_keys=True) == json.dumps([value], sort_keys=True)


@seeded
@given(st.lists(values, max_size=12))
def test_different_values_never_look_the_same(many):
    seen = {}
    for value in many:
        assert seen.setdefault(compact(value), json.dumps(value, sort_keys=True)) == json.dumps(value, sort_keys=True)


@seeded
@given(values)
def test_every_value_is_there_on_one_line(value):
    line = compact(value)
    assert len(line.splitlines()) == 1
    assert all(Shown(line).has(leaf) for leaf in leaves(value))


@seeded
@given(st.lists(st.text('ab1é_-\\\n"\u2028 ', min_size=1, max_size=4), max_size=6), st.integers(0, 2))
def test_filing_values_by_word_finds_what_a_plain_search_finds(many, escapes):
    text, wanted = " ".join(many[::2]), Wanted()
    for _ in range(escapes):
        text = quoted(text)
    for value in many:
        wanted.add(Item(value), value)
    found = {item.text for item, _ in wanted.found_in(Shown(text))}
    assert set(many[::2]) <= found <= {value for value in many if Shown(text).has(value)}


@pytest.mark.parametrize(
    "text",
    [
        "[1e99999999999999999999]",
        "[1e999999999]",
        "[1e-999999999]",
        '["\ud800"]',
        '["\\ud800"]',
        "[" * 4_000,
        f"[{'9' * 5_000}]",
    ],
    ids=range(7),
)
def test_json_text_that_cannot_be_read_safely_stays_text(text):
    assert unpacked(text) == text
    assert json.loads(compact(text).encode()) == text
