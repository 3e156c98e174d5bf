"""One trial's own copy of the retail database, on which τ-bench's tools work."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from swarm.compare.tau.checkout import Checkout, Record
from swarm.compare.workloads.reasons import Miss
from swarm.compare.workloads.states import differences

HAND_OFF = "transfer_to_human_agents"  # which ends a task


class _Table(Mapping[str, Record]):
    """Copies a record when it is first asked for. A trial touches a few of 1,550, and only those can have changed."""

    def __init__(self, original: Mapping[str, Record]) -> None:
        self._original = original
        self.touched: dict[str, Record] = {}

    def __getitem__(self, id_: str) -> Record:
        if id_ not in self.touched:
            self.touched[id_] = msgspec.json.decode(msgspec.json.encode(self._original[id_]))
        return self.touched[id_]

    def __iter__(self) -> Iterator[str]:
        return iter(self._original)

    def __len__(self) -> int:
        return len(self._original)


class Shop:
    def __init__(self, checkout: Checkout) -> None:
        self._tools = checkout.tools
        self.tables = {name: _Table(records) for name, records in checkout.database.items()}
        self.handed_off = False

    def perform(self, tool: str, arguments: Mapping[str, Any]) -> str:
        """What the tool says. As in τ-bench, a refusal and an exception are both text that begins with "Error"."""
        try:
            said = self._tools[tool].invoke(data=self.tables, **arguments)
        except Exception as error:
            return f"Error: {error}"
        if tool == HAND_OFF:
            self.handed_off = True
        return said

    def differences_from(self, right: "Shop") -> Iterator[Miss]:
        """τ-bench compares hashes of the two databases as text. This differs when those do, and says where."""
        for name, table in self.tables.items():
            other = right.tables[name]
            for id_ in sorted({*table.touched, *other.touched}):
                if repr(table[id_]) != repr(other[id_]):  # much quicker, and nearly always the same
                    yield from differences(other[id_], table[id_], exact=True, path=f"{name}.{id_}")
