"""Runs the HTTP API on loopback: in a thread, or as `comind-pg serve` in a process of its own."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx2
import uvicorn

from comind_pg import AsyncComind
from comind_pg.server import create_app
from comind_pg.testing import HashEmbedder


@contextmanager
def served(url, *, llm=None, client=None, **options):
    """Gives the address."""
    db = AsyncComind(url, **{"embedder": HashEmbedder(), "llm": llm} | (client or {}))
    server = uvicorn.Server(uvicorn.Config(create_app(db, **options), log_level="warning", ws="none"))

    async def run():
        try:
            await server.serve([listener])
        finally:
            await db.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=asyncio.run, args=[run()])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serve_command(*arguments, cwd=None, **variables):
    """Gives the process, and the address that it printed."""
    command = [sys.executable, "-m", "comind_pg", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, env=os.environ | variables, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()
        assert process.wait(60) == 0


class Api(httpx2.Client):
    """A client with one key."""

    def __init__(self, address, key=None):
        headers = {"Authorization": f"Bearer {getattr(key, 'secret', key)}"} if key else {}
        super().__init__(base_url=address, headers=headers, trust_env=False, timeout=60, verify=False)

    def ok(self, method, path, body=None, *, once=None, **query):
        response = self.send_json(method, path, body, once=once, **query)
        assert response.status_code == 200, response.text
        if response.headers["content-type"].startswith("text/event-stream"):
            return events_in(response.text.split("\n"))
        return response.json()

    def refused(self, method, path, body=None, *, once=None, **query):
        return failure_of(self.send_json(method, path, body, once=once, **query))

    def send_json(self, method, path, body=None, *, once=None, **query):
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": once} if once else {})
        content = None if body is None else json.dumps(body)
        return self.request(method, f"/v1{path}", content=content, params=query, headers=headers)


def events_in(lines):
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


def failure_of(response):
    """The status, the code and the message, as one text. The body must have the one shape of error."""
    assert response.status_code >= 400 and response.headers["content-type"] == "application/json", response.text
    [(name, error)] = response.json().items()
    assert name == "error" and list(error) == ["code", "message"]
    return f"{response.status_code} {error['code']}: {error['message']}"
