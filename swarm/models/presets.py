"""Providers by name."""

from typing import Any

from swarm.models.anthropic import AnthropicModel
from swarm.models.hosted import HostedModel
from swarm.models.openai import OpenAIModel
from swarm_budgets import Price, SwarmError
from swarm_routing import did_you_mean

_FREE = Price(0, 0)
_LOCAL = {"price": _FREE, "hidden_tokens": 256, "min_output_tokens": 64}

# Each server's cap field is the one that it is known to obey: DeepSeek and Ollama ignore max_completion_tokens.
PRESETS: dict[str, dict[str, Any]] = {
    "ollama": {"base_url": "http://127.0.0.1:11434/v1", "cap_field": "max_tokens", **_LOCAL},
    "vllm": {"base_url": "http://127.0.0.1:8000/v1", "cap_field": "max_completion_tokens", **_LOCAL},
    "llamacpp": {"base_url": "http://127.0.0.1:8080/v1", "cap_field": "max_tokens", **_LOCAL},
    "openrouter": {
        "base_url": "https://openrouter.ai/api/v1",
        "cap_field": "max_tokens",
        "key_variable": "OPENROUTER_API_KEY",
    },
    "deepseek": {"base_url": "https://api.deepseek.com", "cap_field": "max_tokens", "key_variable": "DEEPSEEK_API_KEY"},
    "gemini": {
        "base_url": "https://generativelanguage.googleapis.com/v1beta/openai/",
        "cap_field": "max_completion_tokens",
        "key_variable": "GEMINI_API_KEY",
        "provider": "google",
    },
}


def model(name: str, **options: Any) -> HostedModel:
    """The model "provider:name". Options are those of `OpenAIModel` or `AnthropicModel`, and override the preset's."""
    provider, _, model_name = name.partition(":")
    provider = provider.casefold().replace("llama.cpp", "llamacpp")
    known = ["openai", "anthropic", *PRESETS]
    if not model_name:
        raise SwarmError(
            f"model={name!r}: write 'provider:name', as in 'openai:gpt-5.4'. The providers: {', '.join(known)}."
        )
    if provider not in known:
        raise SwarmError(f"model={name!r}: {provider!r} is not a provider. {did_you_mean(provider, known)}")
    if provider == "anthropic":
        return AnthropicModel(model_name, **options)
    return OpenAIModel(
        model_name, **({"provider": provider, **PRESETS[provider]} if provider in PRESETS else {}) | options
    )
