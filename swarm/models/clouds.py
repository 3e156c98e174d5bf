"""Azure OpenAI, Amazon Bedrock and Google's Vertex AI, through the SDKs' own clients.

Each client is handed its credentials. Without any it would search files and metadata addresses for an identity, and
that is for the user to choose, by passing a `client`.
"""

import os
from importlib.util import find_spec
from typing import Any

from swarm.errors import ModelError
from swarm.models.anthropic import AnthropicModel
from swarm.models.connections import Client
from swarm.models.hosted import HostedModel
from swarm.models.openai import OpenAIModel, generation
from swarm_budgets import SwarmError

_FIRST_TO_NEED_RESPONSES = (5, 4)  # for tools with reasoning; a version left in the environment must not take that away
_VERTEX_TOKEN = "GOOGLE_OAUTH_ACCESS_TOKEN"


class AzureModel(OpenAIModel):
    """`name` is a deployment. It speaks Azure's v1 API, or the dated one if there is an `api_version`."""

    cloud = "azure"

    def __init__(self, name: str, *, api_version: str | None = None, **options: Any) -> None:
        self._root = ""
        self._version = None
        if options.get("client") is None:
            options["base_url"] = options.get("base_url") or _from_environment("AZURE_OPENAI_ENDPOINT")
            options.setdefault("key_variable", "AZURE_OPENAI_API_KEY")
        super().__init__(name, **options)
        if options.get("client") is not None:
            return
        address = self.address()
        # The portal shows the address of one operation, and people paste it whole.
        pasted = address.get("base_url", "").rstrip("/")
        self._root = pasted.removesuffix("/chat/completions").removesuffix("/responses")
        if not self._root.endswith("/openai/v1"):
            in_address = address.get("default_query", {}).get("api-version")
            self._version = api_version or in_address
            if options.get("api") == "chat" or generation(name) < _FIRST_TO_NEED_RESPONSES:
                self._version = self._version or _from_environment("OPENAI_API_VERSION")
        if self._version is None:
            self.api = options.get("api") or "responses"

    def connect(self, key: str, **options: Any) -> Client:
        from openai import AsyncAzureOpenAI, AsyncOpenAI

        root = _required(self._root, "endpoint for azure", "AZURE_OPENAI_ENDPOINT", "base_url")
        key = self.needed(key)
        if self._version is None:
            root = root.removesuffix("/openai/v1").removesuffix("/openai")
            query = self.address()["default_query"]
            return AsyncOpenAI(api_key=key, base_url=f"{root}/openai/v1", default_query=query, **options)
        endpoint, _, deployment = root.removesuffix("/openai").partition("/openai/deployments/")
        options["azure_ad_token" if self.credentials.is_function else "api_key"] = key
        return AsyncAzureOpenAI(
            azure_endpoint=endpoint, azure_deployment=deployment or None, api_version=self._version, **options
        )


class BedrockModel(AnthropicModel):
    """Claude on Bedrock. `name` is a model's id or an inference profile."""

    cloud = "bedrock"

    def __init__(self, name: str, *, region: str | None = None, **options: Any) -> None:
        options.setdefault("key_variable", "AWS_BEARER_TOKEN_BEDROCK")
        super().__init__(name, **options)
        self.region = region or _from_environment("AWS_REGION", "AWS_DEFAULT_REGION")
        if find_spec("botocore") is None:  # the SDK would find out only after a stream has been paid for
            raise SwarmError("Bedrock needs botocore. Run: pip install 'peer-swarm[bedrock]'")

    def connect(self, key: str, **options: Any) -> Client:
        from anthropic import AsyncAnthropicBedrock

        options["aws_region"] = _required(self.region, "region for bedrock", "AWS_REGION", "region")
        access = _from_environment("AWS_ACCESS_KEY_ID")
        secret = _from_environment("AWS_SECRET_ACCESS_KEY")
        if key:
            options["api_key"] = key
        elif access and secret:
            token = _from_environment("AWS_SESSION_TOKEN")
            options |= {"aws_access_key": access, "aws_secret_key": secret, "aws_session_token": token}
        else:
            raise ModelError(
                "there are no credentials for bedrock. Set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY. For a role or a profile, pass client=AsyncAnthropicBedrock().",
                billed=False,
            )
        return AsyncAnthropicBedrock(open_telemetry=False, **self.address(), **options)


class VertexClaude(AnthropicModel):
    """Claude on Vertex AI."""

    cloud = "vertex"

    def __init__(self, name: str, *, project: str | None, region: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.project = project
        self.region = self.region or region

    def connect(self, key: str, **options: Any) -> Client:
        from anthropic import AsyncAnthropicVertex

        options |= {"project_id": _project(self.project), "region": self.region, "access_token": self.needed(key)}
        return AsyncAnthropicVertex(open_telemetry=False, **self.address(), **options)


class VertexChat(OpenAIModel):
    """Gemini and the open models on Vertex AI, through its Chat Completions endpoint."""

    cloud = "vertex"

    def __init__(self, name: str, *, project: str | None, region: str, **options: Any) -> None:
        super().__init__(name if "/" in name else f"google/{name}", **options)
        self.project = project
        self.region = region
        if client := options.get("client"):
            self.region = str(client.base_url).partition("/locations/")[2].partition("/")[0]

    def connect(self, key: str, **options: Any) -> Client:
        from openai import AsyncOpenAI

        host = "aiplatform.googleapis.com"
        if self.region in ("us", "eu"):
            host = f"aiplatform.{self.region}.rep.googleapis.com"
        elif self.region and self.region != "global":
            host = f"{self.region}-{host}"
        root = (self.base_url or f"https://{host}/v1").rstrip("/")
        address = f"{root}/projects/{_project(self.project)}/locations/{self.region}/endpoints/openapi"
        return AsyncOpenAI(api_key=self.needed(key), base_url=address, **options)

    def _listed_name(self) -> str:
        return self.name.removeprefix("google/")


def vertex_model(name: str, *, project: str | None = None, region: str | None = None, **options: Any) -> HostedModel:
    project = project or _from_environment("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    region = region or _from_environment("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION")
    options.setdefault("key_variable", _VERTEX_TOKEN)
    adapter = VertexClaude if name.startswith("claude") else VertexChat
    return adapter(name, project=project, region=region or "global", **options)


def _project(project: str | None) -> str:
    return _required(project, "project for vertex", "GOOGLE_CLOUD_PROJECT", "project")


def _required(value: str | None, what: str, variable: str, option: str) -> str:
    if not value:
        raise ModelError(f"there is no {what}. Set {variable}, or pass {option}=.", billed=False)
    return value


def _from_environment(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)
