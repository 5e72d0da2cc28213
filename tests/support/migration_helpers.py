"""Reaching a database as its administrator would."""

import subprocess

import psycopg

from comind_pg import EmbeddedServer


def psql(url, script, *, fails=False):
    command = [EmbeddedServer().program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-f", "-", url]
    result = subprocess.run(command, input=script, capture_output=True, encoding="utf-8")
    assert bool(result.returncode) == fails, result.stderr
    return result.stderr


def value(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]
