"""Failures as JSON-RPC errors, in the server's own words. Left to itself, the SDK sends the text of exceptions."""

import msgspec
from a2a.server.jsonrpc_models import JSONParseError, JSONRPCError
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.utils import errors
from starlette.responses import JSONResponse, Response

from swarm.serve.refusal import Refusal

_BY_STATUS: dict[int, type[errors.A2AError]] = {
    400: errors.InvalidParamsError,
    403: errors.UnsupportedOperationError,
    404: errors.TaskNotFoundError,
    409: errors.UnsupportedOperationError,
    413: errors.InvalidParamsError,
    415: errors.ContentTypeNotSupportedError,
}
_PARSERS_TEXT = "parseError"  # where the SDK puts it, in an error's metadata


def of_refusal(refusal: Refusal) -> errors.A2AError:
    return _BY_STATUS.get(refusal.status, errors.InternalError)(str(refusal))


def response(error: errors.A2AError | JSONRPCError, status: int = 200) -> JSONResponse:
    """For a request whose id has not been read."""
    return JSONResponse(build_error_response(None, error), status)


def unless_json(body: bytes) -> Response | None:
    """The SDK's parser lets NaN through, which then fails where nobody expects it."""
    try:
        msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        return response(JSONParseError(message="The body is not valid JSON."))
    return None


def without_parsers_text(answer: Response) -> Response:
    """A2A 0.3 has it as the error's data."""
    if not isinstance(answer, JSONResponse) or b'"error":' not in bytes(answer.body):
        return answer
    content = msgspec.json.decode(answer.body)
    error = content.get("error", {})
    if not isinstance(error.get("data"), list):
        error.pop("data", None)
    for detail in error.get("data", ()):
        detail.get("metadata", {}).pop(_PARSERS_TEXT, None)
    return JSONResponse(content)
