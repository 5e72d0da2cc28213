"""Requests that schemathesis makes up from the OpenAPI document, valid and invalid."""

import os
import subprocess
import sys
from pathlib import Path

# Left out: that every request which fits the schema is accepted. The rules about values are SQL's.
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,"
    "negative_data_rejection,ignored_auth"
)
# Each example costs about a second. More of them are for a run by hand.
EXAMPLES = os.environ.get("COMIND_TEST_FUZZ_EXAMPLES", "3")


def test_no_request_gets_a_server_error_or_an_undocumented_answer(address, mind, tmp_path):
    key = mind.create_key(context="users/ann", grants=["goals", "identity", "approvals"])
    mind.remember("I keep bees", context="users/ann")
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{address}/openapi.json"]
    options = ["--checks", CHECKS, "--phases", "fuzzing", "--max-examples", EXAMPLES, "--seed", "1", "--no-color"]

    def fuzz(*chosen):
        run = subprocess.run(
            [*command, *options, *chosen, "--header", f"Authorization: Bearer {key.secret}"],
            cwd=tmp_path,
            env=os.environ | {"NO_PROXY": "127.0.0.1"},
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stdout + run.stderr

    fuzz("--exclude-path", "/v1/forget")
    # The key was never revoked, so the requests were not all refused at the door.
    assert mind.list_keys() and len(mind.list_memories(context="users/ann", descendants=True)) > 1
    # Last, since erasing the context revokes the key.
    fuzz("--include-path", "/v1/forget")
