"""Small exports of other products, with invented people."""

import json
import zipfile
from datetime import UTC, datetime

from tests.support.import_helpers import json_lines

NOON = datetime(2023, 3, 21, 12, 0, tzinfo=UTC)
SECONDS = int(NOON.timestamp())


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def folder_of(path, files):
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def chatgpt_message(role, *parts, **more):
    return {"author": {"role": role}, "content": {"content_type": "text", "parts": list(parts)}, **more}


def chatgpt_chat(id, *messages, title="Hives"):
    """One branch, whose nodes are named m1, m2 and so on."""
    mapping = {"m0": {"parent": None, "message": None}}
    for number, message in enumerate(messages, 1):
        mapping[f"m{number}"] = {"parent": f"m{number - 1}", "message": message}
    return {"title": title, "create_time": SECONDS, "mapping": mapping, "current_node": f"m{len(messages)}", "id": id}


def telegram_chat(id, name, *messages):
    usual = {"type": "message", "date": "2023-03-21T15:00:00", "date_unixtime": str(SECONDS), "from_id": "user5"}
    numbered = [{"id": number, **usual, **message} for number, message in enumerate(messages, 1)]
    return {"name": name, "type": "personal_chat", "id": id, "messages": numbered}


def slack_message(number, text, **more):
    return {"type": "message", "user": "U7", "ts": f"{SECONDS + number}.000000", "text": text, **more}


def discord_channel(*messages):
    author = {"id": "4", "name": "ann_e", "nickname": "Ann", "isBot": False}
    usual = {"type": "Default", "timestamp": NOON.isoformat(), "author": author}
    numbered = [{"id": str(number), **usual, **message} for number, message in enumerate(messages, 900)]
    return {"guild": {"id": "1", "name": "Allotment"}, "channel": {"id": "2", "name": "hives"}, "messages": numbered}


# Files that also give memories as plain JSON or text. Each has two things said: the first of bees, the second of goats.
ALSO_PLAIN = {
    "langchain.json": json.dumps(
        {"messages": [{"type": "human", "content": "I keep bees"}, {"type": "ai", "content": "I like goats"}]}
    ),
    "result.json": json.dumps(
        telegram_chat(
            31,
            "Bo",
            {"from": "Ann", "text": ["I keep ", {"type": "bold", "text": "bees"}]},
            {"from": "Bo", "text": "I like goats"},
        )
    ),
    "discord.json": json.dumps(discord_channel({"content": "I keep bees"}, {"content": "I like goats"}), indent=1),
    "2023-03-21.json": json.dumps([slack_message(0, "I keep bees"), slack_message(1, "I like goats")]),
    "whatsapp.txt": "21/03/2023, 12:00 - Ann: I keep bees\n\n21/03/2023, 12:01 - Bo: I like goats\n",
    "call.vtt": "WEBVTT\n\n1\n00:01.000 --> 00:02.000\n<v Ann>I keep bees\n\n"
    "2\n00:02.000 --> 00:03.000\n<v Bo>I like goats\n",
    "note.md": "---\ndate: 2023-03-21\n---\nI keep bees\n\nI like goats\n",
    "users.jsonl": json_lines({"user_id": "ann", "text": "I keep bees"}, {"user_id": "bo", "text": "I like goats"}),
}
