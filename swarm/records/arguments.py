"""A tool's validated arguments as plain data, which is how guards and rules are shown them."""

from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec


def as_data(value: Any) -> Any:
    """Dicts and lists in the shape that the model sent, with the values that the tool will get.

    A `Decimal` stays one, so that it compares as a number. Dates, ids and the like are text.
    """
    if type(value) is str:
        return value
    if isinstance(value, Enum):
        return as_data(value.value)
    if value is None or type(value) in (int, float, bool, Decimal):
        return value
    if isinstance(value, dict):
        return {str(as_data(key)): as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [as_data(item) for item in value]
    if hasattr(value, "get_secret_value"):
        return as_data(value.get_secret_value())
    if hasattr(value, "model_dump"):
        return _of_model(value)
    if hasattr(value, "tolist"):  # a number or array of numpy's
        return as_data(value.tolist())
    if is_dataclass(value):
        return {field.name: as_data(getattr(value, field.name)) for field in fields(value)}
    return msgspec.to_builtins(value, enc_hook=str)


def _of_model(model: Any) -> Any:
    """Its fields as they are: a serializer could hide or change what a guard has to see."""
    if getattr(model, "__pydantic_root_model__", False):
        return as_data(model.root)
    declared = type(model).model_fields
    named = {}
    for name, value in model:
        alias = declared[name].alias if name in declared else None
        named[alias or name] = as_data(value)
    return named
