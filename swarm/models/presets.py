"""Providers by name: where each one is. What each accepts is in dialects.py."""

from collections.abc import Callable
from typing import Any

from swarm.models import clouds
from swarm.models.anthropic import AnthropicModel
from swarm.models.hosted import HostedModel
from swarm.models.openai import OpenAIModel
from swarm_budgets import Price, SwarmError
from swarm_routing import did_you_mean

_LOCAL = {"price": Price(0, 0), "hidden_tokens": 256, "min_output_tokens": 64}

# The options of each server that speaks Chat Completions at a fixed address.
PRESETS: dict[str, dict[str, Any]] = {
    "ollama": {"base_url": "http://127.0.0.1:11434/v1", **_LOCAL},
    "vllm": {"base_url": "http://127.0.0.1:8000/v1", **_LOCAL},
    "llamacpp": {"base_url": "http://127.0.0.1:8080/v1", **_LOCAL},
    "openrouter": {"base_url": "https://openrouter.ai/api/v1", "key_variable": "OPENROUTER_API_KEY"},
    "deepseek": {"base_url": "https://api.deepseek.com", "key_variable": "DEEPSEEK_API_KEY"},
    "gemini": {
        "base_url": "https://generativelanguage.googleapis.com/v1beta/openai/",
        "key_variable": "GEMINI_API_KEY",
        "provider": "google",
    },
}

_ADAPTERS: dict[str, Callable[..., HostedModel]] = {
    "openai": OpenAIModel,
    "anthropic": AnthropicModel,
    "azure": clouds.AzureModel,
    "bedrock": clouds.BedrockModel,
    "vertex": clouds.vertex_model,
}
_PROVIDERS = (*_ADAPTERS, *PRESETS)


def model(name: str, **options: Any) -> HostedModel:
    """The model "provider:name". Options are those of `OpenAIModel` or `AnthropicModel`, and override the preset's."""
    provider, _, model_name = name.partition(":")
    provider = provider.casefold().replace("llama.cpp", "llamacpp")
    if not model_name:
        raise SwarmError(
            f"model={name!r}: write 'provider:name', as in 'openai:gpt-5.4'. The providers: {', '.join(_PROVIDERS)}."
        )
    if provider not in _PROVIDERS:
        raise SwarmError(f"model={name!r}: {provider!r} is not a provider. {did_you_mean(provider, _PROVIDERS)}")
    if provider in _ADAPTERS:
        return _ADAPTERS[provider](model_name, **options)
    preset = {"provider": provider, **PRESETS[provider]}
    if options.get("client") is not None:  # which has an address of its own
        del preset["base_url"]
    return OpenAIModel(model_name, **(preset | options))
