"""Other libraries' values as JSON data, with their labels and dates.

A value is known by its methods or by the names of its classes, so none of these libraries is ever imported.
"""

import datetime
import numbers
from collections.abc import Collection, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from swarm.core import limits

# Methods by which a value gives itself as data. The first that it has is used, so those that keep labels come first.
_EXPORTS = ("_asdict", "to_dicts", "to_pylist", "to_list", "to_dict", "as_dict", "as_py")
# Classes whose text says all that there is to say.
_TEXTS = frozenset(
    (
        "builtins.str", "builtins.complex", "decimal.Decimal", "fractions.Fraction", "uuid.UUID",
        "ipaddress._IPAddressBase", "pandas.Period", "pandas.Interval", "pydantic._BaseUrl", "bson.ObjectId",
        "collections.UserString", "numpy.dtype", "pandas.ExtensionDtype",
    )
)  # fmt: skip


def as_data(value: Any) -> Any:
    """One step towards JSON data, for a value that msgspec does not know. It comes back here for what is inside."""
    if isinstance(value, tuple | bool | None):  # msgspec knows these as values, so this one is a key
        return _label(value)
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}
    if "pandas.DataFrame" in kinds:
        return _columns(value)
    if "pandas.Series" in kinds:
        return _series(value)
    if "pandas.NaTType" in kinds or "pandas.NAType" in kinds:
        return None
    if "numpy.ndarray" in kinds or "numpy.generic" in kinds:
        return _array(value)
    if not kinds.isdisjoint(_TEXTS) or hasattr(type(value), "__fspath__"):
        return str(value)
    return _by_its_methods(value)


def _by_its_methods(value: Any) -> Any:
    if hasattr(value.__class__, "model_dump"):  # not the value, since a mock has every method
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, Sequence) and hasattr(value, "_fields"):  # SQLAlchemy's row, whose columns may have any name
        return record(value._fields, value)
    if hasattr(value.__class__, "tolist"):
        return value.tolist()
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if hasattr(value, "keys"):
        keys = value.keys()
        if isinstance(value, Sequence):  # a row of a join may have two columns of one name
            return record(keys, value)
        return dict(value)
    for name in _EXPORTS:
        if hasattr(type(value), name):
            return getattr(value, name)()
    # An ORM's object is read last, because a method of its own may leave a column out on purpose.
    if hasattr(type(value), "__mapper__"):
        return _mapped(value, set())
    if hasattr(getattr(value, "_meta", None), "concrete_fields"):  # Django
        return {field.attname: getattr(value, field.attname) for field in value._meta.concrete_fields}
    return _by_its_base(value)


def _by_its_base(value: Any) -> Any:
    """A subclass of what msgspec knows, or another collection."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        if getattr(value, "nanoseconds", 0):  # which only pandas has
            return str(value)
        return datetime.timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, Collection) and len(value) <= limits.RESULT_BYTES:
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def record(labels: Iterable[Any], values: Iterable[Any]) -> dict[str, Any]:
    """Values by their labels. A label that repeats gets a number, so that no value is lost."""
    made: dict[str, Any] = {}
    repeats: dict[str, int] = {}
    for label, value in zip(labels, values, strict=True):
        key = text = _label(label)
        while key in made:
            repeats[text] = repeats.get(text, 0) + 1
            key = f"{text}.{repeats[text]}"
        made[key] = value
    return made


def _label(label: Any) -> str:
    if isinstance(label, tuple):
        return ".".join(_label(level) for level in label if level != "")
    if isinstance(label, datetime.date):
        return label.isoformat()
    return str(label)


# pandas


def _only_counts(index: Any) -> bool:
    """Whether an index is the 0, 1, 2 that pandas gives to rows that have no labels."""
    if index.nlevels > 1 or index.name is not None:
        return False
    return bool(index.empty or (index.dtype.kind == "i" and index.tolist() == list(range(len(index)))))


def _columns(frame: Any) -> dict[str, Any]:
    labels = list(frame.columns)
    columns = [column.tolist() for _, column in frame.items()]
    index = frame.index
    if _only_counts(index):
        return record(labels, columns)
    labels += ["index" if name is None else name for name in index.names]
    columns += [index.get_level_values(level).tolist() for level in range(index.nlevels)]
    # The index is labelled last, so that no column loses its name to it, and is shown first.
    named = list(record(labels, columns).items())
    return dict(named[-index.nlevels :] + named[: -index.nlevels])


def _series(series: Any) -> Any:
    index = series.index
    if _only_counts(index):
        return series.tolist()
    if index.nlevels == 1 and index.name is None and index.is_unique:
        return record(index, series.tolist())
    return _columns(series.to_frame("value" if series.name is None else series.name))


# numpy


def _array(array: Any) -> Any:
    """`tolist` alone would drop the names of fields, and turn fine-grained times into bare integers."""
    dtype = array.dtype
    if dtype.names:
        if array.ndim:
            return list(array)
        return {name: array[name] for name in dtype.names}
    if dtype.kind in "Mm" and dtype.name.endswith(("[ns]", "[ps]", "[fs]", "[as]")):
        coarse = array.astype(f"{dtype.kind}8[us]")
        if ((coarse == array) | (array != array)).all():  # only NaT differs from itself
            return coarse.tolist()
        return array.astype(str).tolist()
    if dtype.kind == "m" and dtype.name.endswith(("[Y]", "[M]")):
        return array.astype(str).tolist()
    if dtype.char == "g":  # a long double, whose `tolist` gives itself
        return array.astype(float).tolist()
    return array.tolist()


# SQLAlchemy


def _mapped(row: Any, seen: set[int]) -> Any:
    """A mapped object's columns, and those of its relationships that are loaded. One met again is only its key."""
    if row is None:
        return None
    if any(hasattr(type(row), name) for name in ("model_dump", "keys", *_EXPORTS)):
        return row  # it says itself what it shows
    mapper = type(row).__mapper__
    if id(row) in seen:
        names = [mapper.get_property_by_column(column).key for column in mapper.primary_key]
        return {name: getattr(row, name) for name in names}
    seen.add(id(row))
    fields = {column.key: getattr(row, column.key) for column in mapper.column_attrs}
    for relationship in mapper.relationships:
        if relationship.key not in vars(row):
            continue
        related = vars(row)[relationship.key]
        if isinstance(related, dict):
            fields[relationship.key] = {key: _mapped(each, seen) for key, each in related.items()}
        elif relationship.uselist:
            fields[relationship.key] = [_mapped(each, seen) for each in related]
        else:
            fields[relationship.key] = _mapped(related, seen)
    return fields
