import json
from typing import Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from swarm import Agent, Tool, call, tool, transfer
from swarm.definitions.schemas import Invalid
from tests.kit import refusals, scripted


class Item(BaseModel):
    kind: Literal["item"]
    data: list[int]
    size: int = 1


class Label(BaseModel):
    kind: Literal["label"]
    data: str


class Box(BaseModel):
    things: list[Item | Label] = []
    pair: tuple[str, list[float]] = ("", [])
    by_name: dict[str, list[int]] = {}
    inner: "Box | None" = None


def pack(box: Box, note: str | list[str] = "none", extra: Any = 1, limit: int | None = 5, count: int = 2): ...


TYPED = tool(pack)
both = pytest.mark.parametrize(
    "made", [TYPED, Tool.from_schema("pack", "", TYPED.schema, pack)], ids=["typed", "schema"]
)
BOX = {
    "things": [{"kind": "item", "data": [1]}, {"kind": "label", "data": "[1]"}],
    "pair": ["[2]", [2.5]],
    "by_name": {"a": [3]},
    "inner": {"inner": {"things": [{"kind": "item", "data": []}]}},
}


@both
@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.randoms(use_true_random=False))
def test_json_text_at_any_depth_gives_the_same_arguments(made, random):
    def slipped(value):
        if isinstance(value, dict):
            value = {name: slipped(item) for name, item in value.items()}
        elif isinstance(value, list):
            value = [slipped(item) for item in value]
        else:
            return value
        return json.dumps(value) if random.random() < 0.5 else value

    assert made.validate({"box": slipped(BOX)}) == made.validate({"box": BOX})


@both
def test_null_means_left_out_unless_null_is_allowed(made):
    item = {"kind": "item", "data": []}
    sent = {"box": {"things": [item | {"size": None}], "pair": None}, "note": None, "limit": None, "count": None}
    assert made.validate(sent) == made.validate({"box": {"things": [item]}, "limit": None})
    assert made.validate(sent)["limit"] is None


@both
def test_text_stays_text_wherever_text_is_allowed(made):
    arguments = made.validate({"box": "{}", "note": '["a"]', "extra": "[1]"})
    assert (arguments["note"], arguments["extra"]) == ('["a"]', "[1]")


@both
@pytest.mark.parametrize(
    "box",
    [None, "", "[]", "{", "{'things': []}", {"things": [None]}, {"by_name": {"a": None}}, "[" * 9_999,
     '{"pair": ["", [1e999999]]}', '{"inner":' * 40 + "{}" + "}" * 40],
    ids=range(10),
)  # fmt: skip
def test_what_is_wrong_in_another_way_is_still_refused(made, box):
    with pytest.raises(Invalid, match="box"):
        made.validate({"box": box})


def test_references_combinations_and_older_drafts_are_followed():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"a/b": {"type": "array", "items": [{"type": "object"}]}},
        "allOf": [{"properties": {"pair": {"$ref": "#/definitions/a~1b"}}}],
        "properties": {"size": {"enum": ["S", "M"]}},
        "patternProperties": {"^x-": {"type": ["array", "null"]}},
    }
    sent = {"pair": '["{}"]', "size": None, "x-a": "[1]", "x-b": "null"}
    assert Tool.from_schema("t", "", schema, lambda **_: 1).validate(sent) == {"pair": [{}], "x-a": [1], "x-b": None}
    assert sent["pair"] == '["{}"]'


def test_write_sent_once_as_text_and_once_as_data_is_one_write():
    calls = [call("pack", box={"by_name": {"a": [1]}}), call("pack", box={"by_name": '{"a": [1]}'}, count=None)]
    result = scripted([*calls, "Done."], [Agent("a", tools=[tool(pack, effect="box")])]).run_sync("go")
    assert refusals(result) == ["duplicate"]


def test_payloads_and_outputs_are_read_the_same_way():
    sent = {"kind": "item", "data": "[1]", "size": None}
    script = {"a": [transfer("b", payload=sent)], "b": [call("finish", answer="Done.", output=sent)]}
    result = scripted(script, [Agent("b", accepts=Item)], output=Item).run_sync("go")
    assert result.contract.payload == {"kind": "item", "data": [1], "size": 1}
    assert result.output == Item(kind="item", data=[1])
