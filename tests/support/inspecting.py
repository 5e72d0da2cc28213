"""Runs `comind-pg inspect` as a process of its own."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager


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
