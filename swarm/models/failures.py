"""Turning whatever an attempt raises into a `ModelError`: its cause, whether it was billed, and when to try again.

The two SDKs name their exceptions alike, so this reads names and imports neither.
"""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from msgspec import Struct

from swarm.core.messages import Stop
from swarm.errors import ModelError
from swarm.records.replies import stop_named
from swarm_budgets import Usage

_TRANSIENT = (408, 409, 429)
_OVERLOADED = (503, 529)  # not billed; any other 5xx may come after the work was done
_UNSAID = 500

# An error inside a stream has a name in place of a status: Anthropic's, OpenAI's and Bedrock's.
_STATUS_OF = {
    "invalid_request_error": 400, "invalid_prompt": 400, "context_length_exceeded": 400, "validationException": 400,
    "authentication_error": 401, "permission_error": 403, "not_found_error": 404,
    "rate_limit_error": 429, "rate_limit_exceeded": 429, "insufficient_quota": 429, "throttlingException": 429,
    "overloaded_error": 529, "server_is_overloaded": 503, "serviceUnavailableException": 503,
    "bio_policy": 400, "misalignment_policy_violation": 400, "data_residency_mismatch": 400,
    "invalid_image": 400, "invalid_image_format": 400, "invalid_base64_image": 400, "invalid_image_url": 400,
    "invalid_image_mode": 400, "image_too_large": 400, "image_too_small": 400, "image_parse_error": 400,
    "image_content_policy_violation": 400, "image_file_too_large": 400, "unsupported_image_media_type": 400,
    "empty_image_file": 400, "failed_to_download_image": 400, "image_file_not_found": 400,
}  # fmt: skip
_CREDENTIAL_LIBRARIES = ("azure", "botocore", "google")


class Reported(Exception):
    """An error that a server sent inside a response with status 200."""

    def __init__(self, body: object, usage: Usage | None = None) -> None:
        self.body = body
        self.usage = usage


class Attempt(Struct):
    """What is known of an attempt when it fails."""

    where: str
    model: str
    timeout: float | None
    answered: bool = False  # a response has begun
    generated: bool = False  # part of a reply has arrived, so it is billed whatever ends it


def status_of(error: Exception) -> int:
    """The HTTP status of an SDK's exception, or 0 for any other."""
    return getattr(error, "status_code", 0)


def failure(error: Exception, attempt: Attempt) -> ModelError:
    where = attempt.where
    kinds = {type(each).__name__ for each in _chain(error)}
    if status_of(error) or getattr(error, "body", None) is not None:
        return _refusal(error, attempt)
    if "SSLCertVerificationError" in kinds:
        advice = "If a private authority signed it, name that authority's file in SSL_CERT_FILE."
        return ModelError(f"the certificate of {where} is not trusted ({_root(error)}). {advice}", billed=False)
    if "ProxyError" in kinds:  # the tunnel was never opened
        answer = _root(error)
        wait = None if answer.startswith("4") else 0
        message = f"the proxy refused to connect to {where} ({answer}). Check HTTPS_PROXY and its credentials."
        return ModelError(message, billed=False, retry_after=wait)
    if kinds & {"ConnectError", "ConnectTimeout", "PoolTimeout"}:
        return ModelError(f"cannot connect to {where}. Is the server up?", billed=False, retry_after=0)
    if kinds & {"APITimeoutError", "ReadTimeout", "TimeoutError"}:
        patience = "the client's timeout" if attempt.timeout is None else f"{attempt.timeout:g} s"
        return ModelError(f"{where} did not answer within {patience}", retry_after=0)
    if not attempt.answered and type(error).__module__.partition(".")[0] in _CREDENTIAL_LIBRARIES:
        return ModelError(f"the client has no usable credentials for {where}: {error}", billed=False)
    if isinstance(error, LookupError | TypeError | AttributeError | ValueError):
        return ModelError(f"{where} sent a reply in an unexpected form ({error!r}). Check the base_url.")
    return ModelError(f"the call to {where} broke off: {error.__cause__ or error}", retry_after=0)


def cut_short() -> ModelError:
    """The SDKs raise nothing when a stream closes early. Any usage that it gave so far is not the last word."""
    return ModelError("the reply ended before its stop reason", retry_after=0)


def ending(reason: object, usage: Usage | None) -> Stop:
    """What a finish reason means. It raises for one that is missing or unknown."""
    if reason is None:
        raise cut_short()
    if stop := stop_named(reason):
        return stop
    raise unknown_ending(reason, usage)


def unknown_ending(reason: object, usage: Usage | None) -> ModelError:
    return ModelError(f"the reply ended with {reason!r:.100}, so it may not be whole", retry_after=0, usage=usage)


def _refusal(error: Any, attempt: Attempt) -> ModelError:
    body = _unwrapped(error.body)
    status = status_of(error)
    label = f"HTTP {status}"
    if status < 300:
        status = _status_within(body)
        label = f"error {status} inside its response"
    headers = getattr(getattr(error, "response", None), "headers", {})
    # OpenRouter answers 402 also while its calls in flight hold the credit, and then says how long to wait.
    held = status == 402 and "retry-after" in headers
    exhausted = _is_exhausted(status, body) and not held
    wait = None
    is_passing = (status in _TRANSIENT or status >= 500 or held) and not exhausted
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), is_passing):  # as both SDKs do
        wait = max(_wait_in_headers(headers), _wait_in_body(body))
    return ModelError(
        f"{attempt.where} {_cause(status, exhausted, attempt.model)} ({label}: {_detail(body)})",
        billed=attempt.generated or (status >= 500 and status not in _OVERLOADED),
        retry_after=wait,
        usage=error.usage if isinstance(error, Reported) else None,
    )


def _cause(status: int, exhausted: bool, model: str) -> str:
    if exhausted:
        return "says that the account is out of credit or of its daily quota"
    if status < 400:
        return "redirects the request, which would take its headers elsewhere. Give the final address as base_url"
    causes = {
        401: "refused the API key",
        404: f"does not know the model {model!r}, or the base_url is wrong",
        407: "is behind a proxy that wants credentials",
        429: "is limiting the rate",
    }
    if status >= 500:
        return "failed"
    return causes.get(status, "refused the request")


def _unwrapped(body: Any) -> dict[str, Any]:
    """The error itself. Gemini sends it inside a list."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": body}


def _status_within(body: Mapping[str, Any]) -> int:
    for name in (str(body.get("code")), str(body.get("type"))):
        if name.isdecimal() and 400 <= int(name) < 600:
            return int(name)
        if name in _STATUS_OF:
            return _STATUS_OF[name]
    return _UNSAID


def _detail(body: Mapping[str, Any]) -> str:
    """OpenRouter's own message says only that a provider failed, and the provider's is beside it."""
    detail = str(body.get("message", body))
    metadata = body.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        return f"{detail}; {metadata.get('provider_name') or 'the provider'} said: {metadata['raw']}"
    return detail


def _details(body: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The typed entries of one of Google's errors."""
    entries = body.get("details")
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _is_exhausted(status: int, body: Mapping[str, Any]) -> bool:
    if status == 402 or "insufficient_quota" in (body.get("code"), body.get("type")):
        return True
    return any("PerDay" in str(entry.get("violations")) for entry in _details(body))


def _wait_in_body(body: Mapping[str, Any]) -> float:
    for entry in _details(body):
        with suppress(KeyError, ValueError):
            return _finite(float(str(entry["retryDelay"]).removesuffix("s")))
    return 0.0


def _wait_in_headers(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return _finite(float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return _finite(float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return _finite(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0


def _finite(seconds: float) -> float:
    return max(0.0, seconds) if math.isfinite(seconds) else 0.0


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An exception and its causes. The HTTP library passes some of them on as an argument alone."""
    for _ in range(8):
        if error is None:
            return
        yield error
        wrapped = next((each for each in error.args if isinstance(each, BaseException)), None)
        error = error.__cause__ or wrapped


def _root(error: BaseException) -> str:
    *_, last = _chain(error)
    return str(getattr(last, "verify_message", last))
