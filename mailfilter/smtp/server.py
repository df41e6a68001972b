"""Accepts connections, and gives each a session."""

import asyncio
import socket
from functools import partial

from .proxy import Proxy
from .session import Session

BACKLOG = 4096


async def listen(proxy: Proxy, sock: socket.socket) -> asyncio.Server:
    loop, session = asyncio.get_running_loop(), partial(Session, proxy)
    if sock.family == socket.AF_UNIX:  # the path belongs to whoever bound it
        return await loop.create_unix_server(  # type: ignore[call-arg]
            session, sock=sock, backlog=BACKLOG, cleanup_socket=False
        )
    return await loop.create_server(session, sock=sock, backlog=BACKLOG)
