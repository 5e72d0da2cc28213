"""Runs `comind-pg inspect` as a process of its own, and opens it in Chromium."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect


@contextmanager
def inspector(*arguments, cwd=None, **variables):
    """Gives the address that it printed."""
    command = [sys.executable, "-m", "comind_pg", "inspect", *arguments]
    with subprocess.Popen(command, env=os.environ | variables, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0


@contextmanager
def opened(browser, address):
    """A page that must log no error and ask no other host for anything."""
    root, troubles = address.split("/?")[0], []
    with browser.new_context(base_url=root) as context:
        page = context.new_page()
        # A page whose memory has been erased, or whose database is down, gets an error status on purpose.
        page.on("console", lambda message: "responded with a status" in message.text or troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.url.startswith(root) or troubles.append(request.url))
        expect.set_options(timeout=30_000)
        page.goto(address)
        yield page
    assert troubles == []
