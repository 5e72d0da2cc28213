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
