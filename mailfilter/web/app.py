"""From a request to its page's function, which runs in a thread, and back."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from starlette import routing
from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles

from .. import log
from ..config import Config
from ..errors import NotFoundError, StoreError, UserError
from ..service.access import SESSION_SECONDS
from ..service.site import Site
from . import guard
from .rendering import render
from .routes import ROUTES, Route
from .visit import STORE_TROUBLE, Page, Session, Visit

T = TypeVar("T")
COOKIE = "mailfilter"
MAX_FORM = 2**16  # bytes, save for a message to check
_SIGNED_OUT = "Open the link in your latest digest, or ask your mail administrator for a new one."


def application(config: Config) -> Starlette:
    console = Console(config)
    routes: list[routing.BaseRoute] = [
        routing.Route(x.path, partial(console.serve, x), methods=[x.method]) for x in ROUTES
    ]
    routes.append(routing.Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")))
    if console.base:  # a reverse proxy may pass its path on, or take it off
        routes.insert(0, routing.Mount(console.base, routes=routes.copy()))
    return Starlette(routes=routes, exception_handlers={HTTPException: console.refuse})


class Console:
    def __init__(self, config: Config) -> None:
        url = urlsplit(config.web_url or "")
        self._config, self.base, self._secure = config, url.path, url.scheme == "https"
        self._threads, self._local = ThreadPoolExecutor(4), threading.local()
        self._session = lru_cache(maxsize=1000)(lambda _: Session())

    async def serve(self, route: Route, request: Request) -> Response:
        guard.check_route(request, self._config)
        ticket, user = request.cookies.get(COOKIE, ""), None
        try:
            if route.open_to != "anyone":
                user = await self._run(lambda site: site.tickets.owner("session", ticket))
                if user is None:
                    raise HTTPException(401, _SIGNED_OUT)
                if user and route.open_to == "administrator":
                    raise HTTPException(403, "Only the administrator can see this page.")
            fields, upload = await self._fields(route, request, ticket)
            session = Session() if user is None else self._session(ticket)
            given = user or "", ticket, session, route.path, fields, upload
            return await self._run(lambda site: self._answer(route, Visit(site, *given)))
        except HTTPException as error:
            status, text = error.status_code, error.detail
        except StoreError as error:
            status, text = 503, str(error) if user == "" else STORE_TROUBLE
        except UserError as error:
            status, text = 404 if isinstance(error, NotFoundError) else 400, str(error)
        except Exception as error:
            log.error(f"the console failed on {route.path}: {log.describe(error)}")
            status, text = 500, "The console has failed. Its log has the cause."
        return self._page(Page("error", {"status": status, "text": text}), user, ticket, status)

    def refuse(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        text = "There is no such page." if error.status_code == 404 else error.detail
        page = Page("error", {"status": error.status_code, "text": text})
        return self._page(page, None, "", error.status_code)

    async def _fields(
        self, route: Route, request: Request, ticket: str
    ) -> tuple[dict[str, list[str]], bytes]:
        pairs, upload = list(request.query_params.multi_items()), b""
        if route.method == "POST":
            most = MAX_FORM + (self._config.limits.message_size if route.path == "/check" else 0)
            guard.check_post(request, self._config, most)
            async with request.form(max_files=1, max_part_size=most) as form:
                pairs = [(name, x) for name, x in form.multi_items() if isinstance(x, str)]
                if isinstance(file := form.get("file"), UploadFile):
                    upload = await file.read()
            if route.open_to != "anyone":
                guard.check_token(dict(pairs).get("token", ""), ticket)
        fields: dict[str, list[str]] = {}
        for name, value in [*request.path_params.items(), *pairs]:
            fields.setdefault(name, []).append(value.replace("\0", ""))
        return fields, upload

    def _answer(self, route: Route, visit: Visit) -> Response:
        result = route.answer(visit)
        if isinstance(result, Page):
            notice, visit.session.notice = visit.session.notice, None
            page = Page(result.template, result.values | {"visit": visit, "notice": notice})
            return self._page(page, None if route.open_to == "anyone" else visit.user, visit.ticket)
        for action, target in result.changes:
            visit.site.audit.add(visit.user, action, target)
        visit.session.notice = result
        response = RedirectResponse(self.base + result.to, 303, guard.HEADERS)
        if result.ticket is not None:
            seconds, path = SESSION_SECONDS if result.ticket else 0, self.base or "/"
            response.set_cookie(
                COOKIE, result.ticket, seconds, path=path, secure=self._secure, httponly=True
            )
        return response

    def _page(self, page: Page, user: str | None, ticket: str, status: int = 200) -> Response:
        common = {"base": self.base, "user": user, "token": guard.token(ticket), "notice": None}
        return HTMLResponse(render(page.template, common | page.values), status, guard.HEADERS)

    async def _run(self, work: Callable[[Site], T]) -> T:
        return await asyncio.wrap_future(self._threads.submit(lambda: work(self._site())))

    def _site(self) -> Site:
        """This thread's."""
        if not hasattr(self._local, "site"):
            self._local.site = Site(self._config)
        site: Site = self._local.site
        return site
