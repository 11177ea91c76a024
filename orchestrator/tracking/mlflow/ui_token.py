"""A token in front of the MLflow UI, as Jupyter has, since every user of a machine can reach its loopback address."""

import secrets

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

# The form and the redirection both keep the address's fragment, which is where a report's link names its run.
_ASK = """<!doctype html><title>sdgbench</title>
<form><label>The token that <code>sdgbench ui</code> printed: <input name="token" autofocus></label>
<button>Open</button></form>"""


def behind_token(app: ASGIApp, token: str, port: int) -> ASGIApp:
    """A browser gives the token once, in the address, and gets a cookie. A script sends it as a bearer token."""
    cookie = f"sdgbench-{port}"  # all ports of a host share their cookies

    def is_right(given: str) -> bool:
        return secrets.compare_digest(given.encode(), token.encode())

    def answer(request: HTTPConnection) -> ASGIApp:
        if is_right(request.query_params.get("token", "")):
            response: Response = RedirectResponse("/", 303)
            response.set_cookie(cookie, token, httponly=True, samesite="lax")
            return response
        own = f"http://{request.headers.get('host')}"
        has_cookie = is_right(request.cookies.get(cookie, "")) and request.headers.get("origin", own) == own
        if has_cookie or is_right(request.headers.get("authorization", "").removeprefix("Bearer ")):
            return app
        return HTMLResponse(_ASK, 403)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        await (app if scope["type"] == "lifespan" else answer(HTTPConnection(scope)))(scope, receive, send)

    return guarded
