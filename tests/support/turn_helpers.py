"""Pieces of the scripts for scripted models."""

import re


def proposal(content, quote, source="u", type="FACT", **fields):
    return {"type": type, "content": content, "evidence": [{"source": source, "quote": quote}], **fields}


def critique(*proposals, **fields):
    return {"conclusions": list(proposals), **fields}


def label_of(prompt, words):
    """The short id of the first line of a prompt that holds the words."""
    match = re.search(rf"^\[(m\d+)\].*{re.escape(words)}", prompt, re.MULTILINE)
    return match and match[1]


def prompts(llm, schema="answer"):
    return [call.prompt for call in llm.calls if call.schema == schema]


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def steps_of(result):
    return [(receipt.tool, receipt.status) for receipt in result.trace.tool_calls]


def failed_checks(result):
    return {verdict.check for verdict in result.trace.verdicts if not verdict.passed}


def actions(mind):
    mind.seal_audit()
    return [entry.action for entry in mind.audit_log(limit=1000)]
