"""The console's page. It holds nothing of the team, so that it can be sent before anyone has signed in."""

from functools import cache

from starlette.requests import Request
from starlette.responses import HTMLResponse

from swarm.explain.markup import allowed, asset, joined, tag
from swarm.stores.finding import STATES

_OWN = "swarm.serve.console"
_ANY_STATE = '<option value="">any</option>'


async def page(request: Request) -> HTMLResponse:
    html, policy = _page_and_policy()
    return HTMLResponse(html, headers={"Content-Security-Policy": policy, "Referrer-Policy": "same-origin"})


@cache
def _page_and_policy() -> tuple[str, str]:
    style = asset("page.css") + asset("console.css", _OWN)
    script = asset("restore.js") + asset("console.js", _OWN)
    html = asset("console.html", _OWN).replace("<style></style>", f"<style>{style}</style>")
    html = html.replace("<script></script>", f"<script>{script}</script>")
    html = html.replace(_ANY_STATE, _ANY_STATE + joined(tag("option", state) for state in STATES))
    # In a frame, another page could lay its own buttons over "Approve".
    policy = (
        f"default-src 'none'; style-src {allowed(style)}; script-src {allowed(script)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return html, policy
