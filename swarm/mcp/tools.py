"""A server's tools as tools of ours: their names, their effects and their options."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any, cast

import anyio
from mcp.types import Tool as Listed

from swarm.core.state.builtin_calls import BUILTINS
from swarm.definitions.tools import Tool, ToolOptions
from swarm.errors import ToolError
from swarm.mcp import results, schemas
from swarm.mcp.connection import Connection
from swarm.mcp.session import Address, NotRun, Refused, is_read_only
from swarm_budgets import SwarmError
from swarm_routing import did_you_mean

_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_LONGEST_NAME = 64
_LONGEST_PREFIX = 32
_DECLARES_A_WRITE = ("key", "confirm", "undo", "repeatable")


class ServerError(Exception):
    """A server reports any exception so, also one that came after its tool had written."""


class McpToolOptions(ToolOptions, total=False):
    """The keywords of `@tool` for one tool of a server."""

    name: str


class McpTools:
    """The tools of a server, for the length of a `with` or `async with` block, which yields them as a list.

    `server` is a URL for streamable HTTP, or a command and its arguments for stdio. A tool that is not marked
    read-only has its own name as its effect, unless `effects` gives it another, or None. `options` gives a tool
    the keywords of `@tool`, and `only` picks tools. All three go by the server's names, without `prefix`.
    """

    def __init__(
        self,
        server: str | Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        only: Sequence[str] | None = None,
        effects: Mapping[str, str | None] | None = None,
        options: Mapping[str, McpToolOptions | ToolOptions] | None = None,
        prefix: str = "",
        files: bool = False,
        connect_seconds: float = 30,
    ) -> None:
        if not server or (isinstance(server, str) and not server.startswith(("http://", "https://"))):
            raise SwarmError(
                f"McpTools({server!r}): give a URL, or a command as a list such as ['python', 'server.py']."
            )
        if _NOT_IN_A_NAME.search(prefix) or len(prefix) > _LONGEST_PREFIX:
            raise SwarmError(f"McpTools(prefix={prefix!r}): give up to {_LONGEST_PREFIX} letters, digits, _ or -.")
        self._address = Address(server, dict(env or {}), dict(headers or {}), connect_seconds)
        self._connection = Connection(self._address)
        self._only = only
        self._effects = dict(effects or {})
        self._options: dict[str, dict[str, Any]] = {name: dict(given) for name, given in (options or {}).items()}
        self._prefix = prefix
        self._files = files

    def __enter__(self) -> list[Tool]:
        listed = self._connection.open()
        try:
            for name in (*(self._only or ()), *self._effects, *self._options):
                if name not in listed:
                    raise SwarmError(f"The MCP server has no tool {name!r}. {did_you_mean(name, listed)}")
            return [self._tool(listed[theirs], ours) for theirs, ours in self._names(list(listed)).items()]
        except BaseException:
            self._connection.close()
            raise

    def __exit__(self, *exception: object) -> None:
        self._connection.close()

    async def __aenter__(self) -> list[Tool]:
        return await anyio.to_thread.run_sync(self.__enter__)

    async def __aexit__(self, *exception: object) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.__exit__)

    def _names(self, listed: list[str]) -> dict[str, str]:
        """Our name for each chosen tool. Stored runs hold these, so they do not depend on the order of the list."""
        chosen = [name for name in listed if self._only is None or name in self._only]
        spelled = {name: _NOT_IN_A_NAME.sub("_", name) for name in chosen}
        uses = Counter(spelled.values())
        names = {}
        for theirs, spelling in spelled.items():
            ours = self._prefix + spelling
            clashes = spelling != theirs and (spelling in listed or uses[spelling] > 1)
            if clashes or ours in BUILTINS or not 0 < len(ours) <= _LONGEST_NAME:
                ours = f"{ours[: _LONGEST_NAME - 9]}_{sha256(theirs.encode()).hexdigest()[:8]}"
            names[theirs] = self._options.get(theirs, {}).get("name", ours)
        for ours, count in Counter(names.values()).items():
            if count > 1:
                same = [theirs for theirs in names if names[theirs] == ours]
                raise SwarmError(f"The MCP tools {same} would share the name {ours!r}. Give one a name in options=.")
        return names

    def _tool(self, listed: Listed, name: str) -> Tool:
        options = {key: value for key, value in self._options.get(listed.name, {}).items() if key != "name"}
        effect = self._effects.get(listed.name)
        if listed.name not in self._effects and not is_read_only(listed):
            effect = name
            # Many such tools only read, or set something that another call sets back. Their last result goes stale.
            if options.keys().isdisjoint(_DECLARES_A_WRITE):
                options["repeatable"] = "after_another_write"
        if effect is None:
            options.setdefault("read_only", True)
        connection = self._connection
        trusts_the_mark = effect is None and listed.name not in self._effects

        async def call(**arguments: Any) -> Any:
            try:
                result = await connection.call(listed.name, arguments, must_be_read_only=trusts_the_mark)
            except NotRun as error:
                if effect is None and not isinstance(error, Refused):
                    raise  # the runtime tries a read again
                raise ToolError(str(error)) from None
            try:
                return self._address.credentials.without_keys(results.value_of(result, with_files=self._files))
            except ToolError as error:
                kind = ToolError if effect is None else ServerError
                raise kind(self._address.credentials.redacted(str(error))) from None

        schema, validate = schemas.usable(listed.input_schema, name)
        return Tool(name, listed.description or "", schema, call, validate, effect, cast(ToolOptions, options))
