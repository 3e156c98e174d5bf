"""The console's page. It holds nothing of the team, so that it can be sent before anyone has signed in."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from starlette.responses import HTMLResponse

from swarm.explain.markup import asset, joined, tag
from swarm.stores.finding import STATES

_ANY_STATE = '<option value="">any</option>'


def page() -> HTMLResponse:
    html, policy = _page_and_policy()
    return HTMLResponse(html, headers={"Content-Security-Policy": policy, "Referrer-Policy": "same-origin"})


@cache
def _page_and_policy() -> tuple[str, str]:
    style = asset("page.css") + _own("console.css")
    script = asset("restore.js") + _own("console.js")
    html = _own("console.html").replace("<style></style>", f"<style>{style}</style>")
    html = html.replace("<script></script>", f"<script>{script}</script>")
    html = html.replace(_ANY_STATE, _ANY_STATE + joined(tag("option", state) for state in STATES))
    # In a frame, another page could lay its own buttons over "Approve".
    policy = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return html, policy


def _own(name: str) -> str:
    return files("swarm.serve.console").joinpath(name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
