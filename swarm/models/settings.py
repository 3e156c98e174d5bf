"""What a model's `settings` do to the cost of a call.

Providers add settings faster than a list of the costly ones could follow. So the list here is of those that are known
to leave the price alone, and any other makes the price unknown until the user gives one.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import json

from swarm.records.data import encoded

# These belong to the runtime, or would break the bound on tokens whatever the price.
RESERVED = (
    "model", "messages", "input", "instructions", "system", "tools", "stream", "n", "max_tokens",
    "max_completion_tokens", "max_output_tokens",
    "previous_response_id", "conversation", "background", "web_search_options", "cache_control",
)  # fmt: skip

FORMATS = ("response_format", "text", "output_config")  # where each API takes the schema of a reply
FOR_TOOLS: tuple[str, ...] = ("tool_choice", "parallel_tool_calls")  # refused in a request that has no tools
FOR_ANSWERS = ("response_format", "stop", "stop_sequences")  # they would spoil a form that the runtime asks for

# Paths of settings that cost nothing, whatever they hold.
_FREE = frozenset((
    "temperature", "top_p", "top_k", "min_p", "top_a", "seed", "stop", "stop_sequences", "logit_bias", "logprobs",
    "top_logprobs", "frequency_penalty", "presence_penalty", "repetition_penalty", "verbosity", "truncation",
    "tool_choice", "parallel_tool_calls", "response_format", "text", "output_config.format",
    "user", "metadata", "safety_identifier", "session_id", "store", "include", "stream_options", "usage",
    "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options.mode",
    "reasoning_effort", "reasoning.effort", "reasoning.summary", "reasoning.generate_summary", "reasoning.context",
    "reasoning.enabled", "reasoning.exclude", "reasoning.max_tokens", "include_reasoning", "output_config.effort",
    "thinking.type", "thinking.budget_tokens", "thinking.display", "thinking.block_binding",
    "extra_body.google.thinking_config", "chat_template_kwargs.enable_thinking",
    "provider.order", "provider.only", "provider.ignore", "provider.sort", "provider.allow_fallbacks", "provider.zdr",
    "provider.require_parameters", "provider.data_collection", "provider.quantizations",
))  # fmt: skip
_FREE_AT = {
    "service_tier": ("default", "standard_only"),
    "speed": ("standard",),
    "reasoning.mode": ("standard",),
    "prompt_cache_options.ttl": ("30m",),
}
_COSTLY_HEADERS = ("anthropic-beta",)
_THINKING_BUDGETS = {"thinking": "budget_tokens", "reasoning": "max_tokens"}


def of_unknown_cost(settings: Mapping[str, Any], headers: Mapping[str, str]) -> str | None:
    """The first setting or header that may change what a call costs."""
    for name in headers:
        if name.lower() in _COSTLY_HEADERS:
            return name
    return _unknown_under(settings, "")


def _unknown_under(settings: Mapping[str, Any], above: str) -> str | None:
    for key, value in settings.items():
        path = f"{above}{key}"
        if path in _FREE or value in _FREE_AT.get(path, ()):
            continue
        if not isinstance(value, Mapping) or not any(free.startswith(f"{path}.") for free in _FREE):
            return path
        if unknown := _unknown_under(value, f"{path}."):
            return unknown
    return None


def added_input(settings: Mapping[str, Any]) -> int:
    """A bound on the tokens that settings add to every request: a format's schema is shown to the model."""
    return sum(len(json.format(encoded(settings[key]), indent=0)) for key in FORMATS if key in settings)


def thinking_budgets(settings: Mapping[str, Any]) -> dict[str, int]:
    """The settings that keep tokens for thinking, with how many. Providers refuse a cap that is not above them."""
    budgets = {}
    for key, field in _THINKING_BUDGETS.items():
        setting = settings.get(key)
        if isinstance(setting, Mapping) and setting.get(field):
            budgets[key] = int(setting[field])
    return budgets
