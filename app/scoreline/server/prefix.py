"""Serving under a path prefix."""

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class PathPrefix:
    """Routes match with or without the prefix, so a proxy may strip it or not."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["root_path"] = self._prefix
        # The page finds its files relative to the slash.
        bare = scope.get("path") == self._prefix
        await (RedirectResponse(f"{self._prefix}/") if bare else self._app)(scope, receive, send)
