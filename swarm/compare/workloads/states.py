"""Where the state that a run left differs from the state that was expected."""

import json
from collections.abc import Iterator
from typing import Any

from swarm.compare.workloads.reasons import Miss

_ABSENT = object()


def differences(expected: Any, found: Any, *, exact: bool, path: str) -> Iterator[Miss]:
    """Unless `exact`, an object may have further keys, a key expected as null may be absent, and 1 equals 1.0."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in expected | found if exact else expected:
            inner = f"{path}.{key}"
            yield from differences(expected.get(key, _ABSENT), found.get(key, _ABSENT), exact=exact, path=inner)
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for position, (wanted, item) in enumerate(zip(expected, found, strict=True)):
            yield from differences(wanted, item, exact=exact, path=f"{path}[{position}]")
    elif not _is_same(expected, found, exact=exact):
        yield Miss("state", f"{path} is {_written(found)}, and should be {_written(expected)}", path)


def _is_same(expected: Any, found: Any, *, exact: bool) -> bool:
    if exact:
        return repr(expected) == repr(found)
    if found is _ABSENT:
        return expected is None
    return bool(expected == found) and isinstance(expected, bool) == isinstance(found, bool)


def _written(value: Any) -> str:
    return "absent" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
