"""What the page's address says: which runs are wanted. Every link is such an address, so Back and reloading work."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast
from urllib.parse import urlencode

from swarm.explain.markup import Markup, joined, tag
from swarm.serve.refusal import Refusal
from swarm.sessions import queries
from swarm_budgets import SwarmError

_FLAGS = {"needs_person": "needs a person", "cycles": "with a cycle", "unfinished": "unfinished"}
_ANONYMOUS = "anonymous"  # an empty field of a form means any caller, so having none needs a word of its own
_KEPT = (*queries.Filters.__annotations__, _ANONYMOUS, "view", "order")


@dataclass(frozen=True)
class Address:
    given: dict[str, str]

    @classmethod
    def of(cls, parameters: Mapping[str, str]) -> "Address":
        address = cls({name: parameters[name] for name in _KEPT if parameters.get(name)})
        try:
            queries.query(None, address.filters)
        except SwarmError as error:  # it says nothing but what the operator has typed
            raise Refusal(400, "invalid_filter", str(error)) from None
        return address

    @property
    def filters(self) -> queries.Filters:
        found = {name: value for name, value in self.given.items() if name in queries.Filters.__annotations__}
        if _ANONYMOUS in self.given:
            found.setdefault("caller", "")
        return cast(queries.Filters, found)

    def link(self, **changes: str | None) -> str:
        if changes.get("caller") == "":
            changes[_ANONYMOUS] = "1"
        return "?" + urlencode({name: value for name, value in (self.given | changes).items() if value})

    def chips(self) -> Markup:
        """Each filter, as a link that takes it away."""
        chips = []
        for name, value in self.given.items():
            if name not in ("view", "order"):
                words = "no caller" if name == _ANONYMOUS else _FLAGS.get(name) or (f"{name}: ", tag("bdi", value))
                chips.append(tag("a", words, " ×", href=self.link(**{name: None}), title="Remove this filter"))
        return joined(chips)
