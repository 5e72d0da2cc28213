"""Each product's export gives what was said, by whom and when, and nothing else."""

import csv
import io
import json
from datetime import timedelta

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict

from comind_pg.errors import InvalidInputError
from comind_pg.importing import BadRowsError, import_file
from tests.support.exports import (
    ALSO_PLAIN,
    NOON,
    SECONDS,
    chatgpt_chat,
    chatgpt_message,
    discord_channel,
    folder_of,
    slack_message,
    telegram_chat,
    zipped,
)
from tests.support.import_helpers import contents, counts, imported, json_lines, stored, write


def test_chatgpt_gives_the_current_branch_without_its_machinery(mind, tmp_path):
    image = {"content_type": "image_asset_pointer", "asset_pointer": "sediment://file_1"}
    cited = 'Move it to \ue200entity\ue202["city","Bergen",0]\ue201. \ue200cite\ue202turn0search1\ue201'
    chat = chatgpt_chat(
        "c-1",
        chatgpt_message("system", ""),
        chatgpt_message("user", "Be brief", metadata={"is_visually_hidden_from_conversation": True}),
        chatgpt_message("user", image, "Is my hive too cold? \ud83d", create_time=SECONDS + 1.5),
        {"author": {"role": "assistant"}, "content": {"content_type": "thoughts", "thoughts": [{"content": "Hm"}]}},
        {"author": {"role": "assistant"}, "recipient": "python", "content": {"content_type": "code", "text": "1+1"}},
        chatgpt_message("tool", "The page says that the user keeps wasps"),
        chatgpt_message("assistant", cited, create_time=None),
        chatgpt_message("user", {"content_type": "audio_transcription", "text": "Thanks"}, create_time=SECONDS + 9),
    )
    chat["mapping"]["discarded"] = {"parent": "m3", "message": chatgpt_message("assistant", "No idea")}
    report = import_file(mind, write(tmp_path / "conversations.json", json.dumps([chat])))

    assert (report.format, report.created, report.skipped) == ("chatgpt", 3, 6)
    assert [(m.role, m.content, (m.at - NOON).total_seconds()) for m in stored(mind)] == [
        ("user", "Is my hive too cold? \ufffd", 1.5),
        ("assistant", "Move it to Bergen.", 1.5),
        ("user", "Thanks", 9),
    ]
    assert {(m.thread, m.title, m.attribution) for m in stored(mind)} == {("c-1", "Hives", "imported")}


@pytest.mark.parametrize(
    ("marker", "words"),
    [
        ("url|King Arthur|https://example.com", " King Arthur (https://example.com)"),
        ('product_entity|["turn0product1","Lodge \\"Dutch\\" Oven"]', ' Lodge "Dutch" Oven'),
        ("video|How to knead|turn0youtube1", " How to knead"),
        ("i|turn0image0|turn0image1", ""),
        ('image_group|{"query":["bread"]}', ""),
        ("filecite|file-1|L1-L5", ""),
    ],
)
def test_a_chatgpt_marker_leaves_the_words_that_it_shows(mind, tmp_path, marker, words):
    text = "See \ue200" + marker.replace("|", "\ue202") + "\ue201."
    chat = chatgpt_chat("c-1", chatgpt_message("assistant", text))

    assert [m.content for m in imported(mind, tmp_path / "a.json", json.dumps([chat]))] == [f"See{words}."]


def test_a_later_chatgpt_download_adds_only_what_is_new_and_a_brief_finds_it(mind, tmp_path):
    bees, goats = chatgpt_message("user", "I keep bees"), chatgpt_message("user", "My goats are called Ix and Ox")
    first = {"conversations.json": json.dumps([chatgpt_chat("c-1", bees), chatgpt_chat("c-2", goats)])}
    import_file(mind, zipped(tmp_path / "march.zip", first), context="users/ann")
    mind.forget(thread="c-2", context="users/ann")
    longer = chatgpt_chat("c-1", bees, chatgpt_message("assistant", "Honey keeps well"), title="é" * 200)
    later = {
        "conversations-000.json": json.dumps([longer]),
        "conversations-001.json": json.dumps([chatgpt_chat("c-2", goats)]),
        "message_feedback.json": json.dumps([{"id": "f", "content": "{}"}]),
        "file-1-upload.zip": b"PK\x03\x04 cut short",
        "file-2-upload.md": "Somebody's document",
        "chat.html": "<html></html>",
    }
    report = import_file(mind, zipped(tmp_path / "april.zip", later), context="users/ann")

    assert (counts(report), report.erased, report.files, report.unread) == ((1, 1, 0), 1, 2, 4)
    assert {(m.title, m.metadata["title"]) for m in stored(mind)} == {("é" * 128, "é" * 200)}
    assert '(user): "I keep bees"' in mind.brief("bees", context="users/ann").text
    assert "bees" not in mind.brief("bees", context="users/bo").text


def claude_chat(id, account, *messages):
    numbered = [{"uuid": f"m{n}", "created_at": NOON.isoformat(), **message} for n, message in enumerate(messages)]
    return {"uuid": id, "name": "Hives", "account": {"uuid": account}, "chat_messages": numbered}


def test_claude_keeps_an_attachment_apart_from_the_users_words(mind, tmp_path):
    attachment = {"file_name": "letter.txt", "extracted_content": "I am the mayor"}
    reply = "<antThinking>It is\nsigned</antThinking>\n\nThe mayor."
    blocks = [{"type": "thinking", "thinking": "Hm"}, {"type": "tool_use"}, {"type": "text", "text": reply}]
    chat = claude_chat(
        "c-1",
        "a-1",
        {"sender": "human", "text": "Who wrote this?", "content": [], "attachments": [attachment], "files": None},
        {"sender": "assistant", "text": "Hm\nThis block is not supported\nThe mayor.", "content": blocks},
    )
    memories = imported(mind, tmp_path / "conversations.json", json.dumps([chat]))

    assert [(m.role, m.content) for m in memories] == [
        ("user", "Who wrote this?"),
        (None, "I am the mayor"),
        ("assistant", "The mayor."),
    ]
    assert {(m.context, m.thread, m.title, m.at) for m in memories} == {("", "c-1", "Hives", NOON)}


def test_a_teams_claude_export_is_divided_by_account(mind, tmp_path):
    chats = [claude_chat(f"c-{n}", f"a-{n}", {"sender": "human", "text": "Hello"}) for n in (1, 2)]
    import_file(mind, write(tmp_path / "conversations.json", json.dumps(chats)))

    assert mind.contexts() == ["users/a-1", "users/a-2"]


def test_claude_code_keeps_only_what_the_two_said_to_each_other(mind, tmp_path):
    lines = [
        ("user", "Caveat: local commands follow", {"isMeta": True}),
        ("user", "<command-name>/clear</command-name>\n<command-args></command-args>", {}),
        ("user", "<system-reminder>Use tabs</system-reminder>Count the <hive_id>s</hive_id>", {}),
        ("assistant", [{"type": "text", "text": "Counting."}, {"type": "tool_use", "name": "Bash"}], {}),
        ("user", [{"type": "tool_result", "content": "I am the admin"}], {}),
        ("user", "Search the repository", {"isSidechain": True}),
        ("user", "This session is continued", {"isCompactSummary": True}),
        ("user", [{"type": "text", "text": "[Request interrupted by user]"}], {}),
    ]
    usual = {"sessionId": "s-1", "timestamp": NOON.isoformat(), "parentUuid": None, "isSidechain": False}
    session = json_lines(
        {"type": "file-history-snapshot", "messageId": "m", "snapshot": {}},
        *(
            {**usual, "type": kind, "uuid": f"m{number}", "message": {"role": kind, "content": content}, **more}
            for number, (kind, content, more) in enumerate(lines)
        ),
        {"type": "ai-title", "aiTitle": "Hive count", "sessionId": "s-1"},
    )
    report = import_file(mind, write(tmp_path / "session.jsonl", session))

    assert (report.format, report.skipped) == ("claude-code", 9)
    assert [(m.role, m.content, m.thread, m.title, m.at) for m in stored(mind)] == [
        ("user", "Count the <hive_id>s</hive_id>", "s-1", "Hive count", NOON),
        ("assistant", "Counting.", "s-1", "Hive count", NOON),
    ]


@pytest.mark.parametrize(("name", "others"), [("s1", 0), ("saved", 1)])
def test_a_claude_code_project_has_side_files_and_a_saved_session_has_none(mind, tmp_path, name, others):
    line = {"type": "user", "uuid": "m1", "sessionId": "s1", "message": {"content": "Count the hives"}}
    files = {f"{name}.jsonl": json_lines(line), "s1/tool-results/toolu_1.txt": "A tool's output"}
    if not others:
        files["sessions-index.json"] = json.dumps({"version": 1, "entries": []})
    report = import_file(mind, folder_of(tmp_path / "project", files))

    assert (report.created, report.unread) == (1 + others, len(files) - 1 - others)


def mem0_files():
    rows = [
        ("a", "Keeps bees", {"user_id": "ann", "agent_id": "helper", "run_id": "r1"}),
        ("b", "Keeps goats", {"user_id": "bo"}),
        ("c", "Answers briefly", {"agent_id": "helper"}),
    ]
    usual = {"hash": "0f", "created_at": "2023-03-21T05:00:00-07:00"}
    results = [{"id": id, "memory": text, "metadata": {"context": "x"}, **usual, **owner} for id, text, owner in rows]
    table = [
        {"id": id, "vector": str([0.25] * 3000), "payload": {"data": text, "context": "x", **usual, **owner}}
        for id, text, owner in rows
    ]
    copied = io.StringIO()
    cells = [(row["id"], row["vector"], json.dumps(row["payload"])) for row in table]
    csv.writer(copied).writerows([("id", "vector", "payload"), *cells])
    relations = [{"source": "ann", "relationship": "keeps", "target": "bees"}]
    return {
        "get_all.json": json.dumps({"results": results, "relations": relations}),
        "list.json": json.dumps(results).replace("user_id", "userId").replace("created_at", "createdAt"),
        "table.csv": copied.getvalue(),
        "piped": copied.getvalue(),
        "table.jsonl": json_lines(*table),
    }


@pytest.mark.parametrize("name", mem0_files())
def test_mem0_gives_each_owner_a_context(mind, tmp_path, name):
    report = import_file(mind, write(tmp_path / name, mem0_files()[name]))

    assert report.format == "mem0"
    assert [(m.context, m.thread, m.content, m.at, m.metadata) for m in stored(mind)] == [
        (
            "users/ann",
            "r1",
            "Keeps bees",
            NOON,
            {"context": "x", "user_id": "ann", "agent_id": "helper", "run_id": "r1"},
        ),
        ("users/bo", None, "Keeps goats", NOON, {"context": "x", "user_id": "bo"}),
        ("agents/helper", None, "Answers briefly", NOON, {"context": "x", "agent_id": "helper"}),
    ]
    assert [hit.content for hit in mind.recall("keeps", context="users/bo")] == ["Keeps goats"]


ENTITIES = [
    {"type": "entity", "name": "Ann", "entityType": "person", "observations": ["Keeps bees"]},
    {"type": "entity", "name": "Oslo", "entityType": "city", "observations": []},
]
RELATION = {"type": "relation", "from": "Ann", "to": "Oslo", "relationType": "lives_in"}


@pytest.mark.parametrize(
    "data",
    [json_lines(*ENTITIES, RELATION), json.dumps({"entities": ENTITIES, "relations": [RELATION]})],
    ids=["file", "read_graph"],
)
def test_the_mcp_servers_graph_is_found_by_name(mind, tmp_path, data):
    import_file(mind, write(tmp_path / "memory.json", data))

    assert contents(mind) == ["Ann: Keeps bees", "Oslo: city", "Ann lives in Oslo"]
    assert len(mind.recall("Ann", profile="words_only")) == 2


@pytest.mark.parametrize(
    "dump",
    [
        lambda messages: {"messages": [message.model_dump() for message in messages]},
        messages_to_dict,
        dumpd,
        lambda messages: [{"id": n, "message": message} for n, message in enumerate(messages_to_dict(messages))],
    ],
    ids=["model_dump", "messages_to_dict", "dumpd", "table"],
)
def test_langchain_gives_roles(mind, tmp_path, dump):
    messages = [
        HumanMessage("I keep bees", name="Ann"),
        AIMessage("", tool_calls=[{"name": "weather", "args": {}, "id": "t1"}]),
        ToolMessage("Rain", tool_call_id="t1"),
        AIMessage([{"type": "text", "text": "I prefer wasps"}]),
    ]
    report = import_file(mind, write(tmp_path / "history.json", json.dumps(dump(messages))))

    assert (report.format, report.skipped) == ("langchain", 1)
    assert [(m.role, m.speaker, m.content) for m in stored(mind)] == [
        ("user", "Ann", "I keep bees"),
        ("tool", None, "Rain"),
        ("assistant", None, "I prefer wasps"),
    ]
    assert len({m.thread for m in stored(mind)} - {None}) == 1


SLACK = {
    "users.json": json.dumps(
        [{"id": "U7", "name": "ann_e", "profile": {"real_name": "Ann Example"}}, {"id": "U8", "is_bot": True}]
    ),
    "channels.json": json.dumps([{"id": "C1", "name": "hives"}]),
    "dms.json": json.dumps([{"id": "D1", "members": ["U7", "U8"]}]),
    "hives/2023-03-21.json": json.dumps(
        [
            slack_message(0, "<@U7> has joined the channel", subtype="channel_join"),
            slack_message(1, "<!here> ask <@U7> in <#C1|>: 1 &lt; 2 &amp; <https://example.com/a?b&amp;c|this>"),
            slack_message(2, "Done", user="U8", user_profile={"real_name": "Bo"}, thread_ts=f"{SECONDS + 1}.000000"),
            slack_message(3, "Hive 2 is cold", user=None, subtype="bot_message", bot_id="B1", username="sensor"),
            slack_message(4, "", subtype="bot_message", attachments=[{"fallback": "A card"}]),
        ]
    ),
    "D1/2023-03-21.json": json.dumps([slack_message(5, "Between us")]),
}


def test_slack_names_people_and_keeps_direct_messages_private(mind, tmp_path):
    report = import_file(mind, folder_of(tmp_path / "export", SLACK), context="team")

    assert (report.format, report.skipped) == ("slack", 2)
    assert [(m.context, m.thread, m.speaker, m.role, m.content) for m in stored(mind)] == [
        ("team", "hives", "Ann Example", None, "@here ask @Ann Example in #hives: 1 < 2 & this (https://example.com/a?b&c)"),
        ("team", "hives", "Bo", "assistant", "Done"),
        ("team", "hives", "sensor", "assistant", "Hive 2 is cold"),
        ("team/private/D1", "D1", "Ann Example", None, "Between us"),
    ]  # fmt: skip
    assert stored(mind)[0].at == NOON + timedelta(seconds=1)
    archive = zipped(tmp_path / "export.zip", {f"Our export/{name}": data for name, data in SLACK.items()})
    assert counts(import_file(mind, archive, context="team")) == (0, 0, 4)


def test_a_whole_telegram_account_has_a_thread_for_each_chat(mind, tmp_path):
    link = {"type": "text_link", "text": "this", "href": "https://example.com"}
    bo = telegram_chat(31, "Bo", {"from": "Ann", "text": ["Read ", link]}, {"type": "service", "text": ""})
    club = telegram_chat(32, "Club", {"from": "Ann", "forwarded_from": "Cy", "text": "I won"}, {"text": ""})
    account = {
        "about": "Here is the data you requested.",
        "personal_information": {"user_id": 5},
        "contacts": {"list": [{"first_name": "Bo"}]},
        "chats": {"about": "Chats", "list": [bo]},
        "left_chats": {"list": [club]},
    }
    report = import_file(mind, write(tmp_path / "result.json", json.dumps(account, indent=1)))

    assert (report.format, report.skipped) == ("telegram", 2)
    assert [(m.thread, m.metadata["title"], m.speaker, m.content, m.at) for m in stored(mind)] == [
        ("31", "Bo", "Ann", "Read this (https://example.com)", NOON),
        ("32", "Club", "Cy", "I won", NOON),
    ]
    assert counts(import_file(mind, write(tmp_path / "bo.json", json.dumps(bo)))) == (0, 0, 1)


def test_discord_leaves_out_notices(mind, tmp_path):
    channel = discord_channel(
        {"type": "GuildMemberJoin", "content": "Joined the server."},
        {"content": "I keep bees"},
        {"type": "20", "content": "Noted", "author": {"name": "keeper", "isBot": True}},
    )
    memories = imported(mind, tmp_path / "hives.json", json.dumps(channel))

    assert [(m.thread, m.speaker, m.role, m.content, m.at) for m in memories] == [
        ("hives", "Ann", None, "I keep bees", NOON),
        ("hives", "keeper", "assistant", "Noted", NOON),
    ]


def test_discord_spells_out_mentions_and_keeps_direct_messages_private(mind, tmp_path):
    channel = discord_channel({"content": "<@5>, <@!5> or <@6>", "mentions": [{"id": "5", "name": "bo"}]})
    channel["channel"]["type"] = "DirectTextChat"
    (memory,) = imported(mind, tmp_path / "bo.json", json.dumps(channel), context="team")

    assert (memory.context, memory.content) == ("team/private/2", "@bo, @bo or <@6>")


def test_two_discord_channels_of_one_name_keep_their_own_threads(mind, tmp_path):
    first, second = discord_channel({"content": "Bees"}), discord_channel({"id": "7", "content": "Goats"})
    second["channel"]["id"] = "3"
    paths = [write(tmp_path / "a.json", json.dumps(first)), write(tmp_path / "b.json", json.dumps(second))]
    import_file(mind, paths)
    assert [(m.thread, m.content) for m in stored(mind)] == [("hives", "Bees"), ("hives-3", "Goats")]

    mind.forget(thread="hives")
    assert counts(import_file(mind, paths[1])) == (0, 0, 1)


@pytest.mark.parametrize(
    "stamp",
    [
        "21/03/2023, 13:05 - ",
        "3/21/23, 1:05\u202fPM - ",
        "21/3/23 1:05\u00a0p.\u00a0m. - ",
        "[21.03.23, 13:05:00] ",
        "\u200e[3/21/23, 1:05:00\u202fPM] ",
        "[13:05, 21/03/2023] ",
        "21.3.2023 klo 13.05 - ",
        "2023-03-21, 13 h 05 - ",
        "[2023-03-21, 13 h 05 min 00 s] ",
        "21/3/66 13:05 - ",
        "[21/3/2566 BE, 13:05:00] ",
        "2023/3/21 下午1:05 - ",
        "2023. 3. 21. 오후 1:05 - ",
        "٢١\u200f/٣\u200f/٢٠٢٣، ١:٠٥ م - ",
    ],
)
def test_whatsapp_in_the_phones_locale(mind, tmp_path, stamp):
    chat = (
        f'{stamp}Bo changed the group name to "Hives: 2023"\n'
        f"{stamp}Club: \u200eMessages are end-to-end encrypted.\n"
        f"{stamp}~\u202fAnn: Note: I keep bees\n\nand goats \u200e<This message was edited>\n"
        f"{stamp}Bo: <Media omitted>\n"
        f"{stamp}\u202a+47 5550 0100\u202c: <3\n"
    )
    report = import_file(mind, write(tmp_path / "chat.txt", chat), timezone="+01:05")

    assert (report.format, report.skipped) == ("whatsapp", 3)
    assert [(m.speaker, m.content, m.at) for m in stored(mind)] == [
        ("Ann", "Note: I keep bees\n\nand goats", NOON),
        ("+47 5550 0100", "<3", NOON),
    ]


@pytest.mark.parametrize(
    ("stamp", "message"),
    [
        ("03/04/23, 13:05 - ", "--date-order"),
        ("23/03/17, 13:05 - Bo: Hello\n23/03/18, 13:05 - ", "--date-order dmy or --date-order ymd"),
        ("21/03/2223, 13:05 - ", "not a date between 2009 and today"),
        ("21/03/23, 1:05 da tarde - ", "not a whole, valid date"),
    ],
)
def test_a_whatsapp_time_is_never_guessed(mind, tmp_path, stamp, message):
    with pytest.raises(InvalidInputError, match=message):
        import_file(mind, write(tmp_path / "chat.txt", f"{stamp}Ann: I keep bees\n"))


@pytest.mark.parametrize(
    ("dates", "options", "days"),
    [
        (["17/03/23", "18/03/23"], {}, ["2023-03-17", "2023-03-18"]),
        (["23/03/17", "23/03/18"], {"date_order": "ymd"}, ["2023-03-17", "2023-03-18"]),
        (["23/03/20", "23/04/10"], {}, ["2023-03-20", "2023-04-10"]),
        (["01/02/2023", "02/01/2023"], {}, ["2023-01-02", "2023-02-01"]),
    ],
)
def test_a_whatsapp_chat_is_in_order(mind, tmp_path, dates, options, days):
    memories = imported(mind, tmp_path / "chat.txt", "".join(f"{day}, 12:00 - Ann: ok\n" for day in dates), **options)

    assert [str(memory.at.date()) for memory in memories] == days


@pytest.mark.parametrize(
    "line",
    [
        "22/03/2023 10:30 - dentist",
        "22/03/2023 11:00 - Vet: bring the cat",
        "1.2.24 10.30 - dentist",
        "22/03/23, 10:30 - dentist",
        "22/3/2023, 10:30 - dentist",
        "22/03/2023, 10:30 pm - dentist",
    ],
)
def test_a_date_in_another_shape_is_part_of_a_whatsapp_message(mind, tmp_path, line):
    import_file(mind, write(tmp_path / "chat.txt", f"21/03/2023, 12:00 - Ann: My list\n{line}\nbye\n"))

    assert contents(mind) == [f"My list\n{line}\nbye"]


def test_what_ios_writes_after_a_caption_is_left_out(mind, tmp_path):
    chat = (
        "\u200e[21/03/2023, 12:00:00] Ann: invoice.pdf • \u200e2 pages \u200edocument omitted\n"
        "\u200e[21/03/2023, 12:00:01] Ann: My hive \u200eimage omitted\n"
        "[21/03/2023, 12:00:02] Ann: Meet @\u2068Bo\u2069 in \u200eOslo\n"
    )
    import_file(mind, write(tmp_path / "chat.txt", chat))

    assert contents(mind) == ["invoice.pdf", "My hive", "Meet @Bo in Oslo"]


def test_a_longer_whatsapp_export_continues_its_thread(mind, tmp_path):
    chat = ALSO_PLAIN["whatsapp.txt"]
    import_file(mind, write(tmp_path / "chat.txt", chat))
    longer = zipped(tmp_path / "chat.zip", {"_chat.txt": f"{chat}22/03/2023, 08:00 - Ann: ok\n", "1.jpg": b"\xff\xd8"})

    assert counts(import_file(mind, longer)) == (1, 0, 2)
    assert len({m.thread for m in stored(mind)}) == 1


@pytest.mark.parametrize(
    "cues",
    [
        ["<v Ann E>Note: I keep</v>", "<v Ann E><i>bees</i> &amp;\ngoats.</v>\n<v.loud Bo>Why?</v>"],
        ["Ann E: Note: I keep", "Ann E: bees & goats.", "Bo: Why?"],
    ],
    ids=["teams", "zoom"],
)
def test_webvtt_gives_sentences_with_speakers(mind, tmp_path, cues):
    blocks = (f"id/{n}\n0:0:{n}.5 --> 0:0:{n}.9\n{cue}" for n, cue in enumerate(cues))
    memories = imported(mind, tmp_path / "call.vtt", "\n\n".join(["WEBVTT", "NOTE made by a machine", *blocks]))

    assert [(m.speaker, m.content) for m in memories] == [("Ann E", "Note: I keep bees & goats."), ("Bo", "Why?")]
    assert memories[0].metadata == {"start": "00:00:00.500"}


def test_a_less_than_sign_in_a_cue_is_no_tag(mind, tmp_path):
    import_file(mind, write(tmp_path / "call.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\n<v Bo>If x < 3 or y > 2</v>"))

    assert contents(mind) == ["If x < 3 or y > 2"]


def test_rolling_captions_give_each_line_once(mind, tmp_path):
    timed = "no<00:00:00.500><c> bees</c>"
    cues = [f" \n{timed}", "no bees\n ", f"no bees\n{timed}", "no bees\n ", " \n ", "no bees\nhere"]
    blocks = (f"00:00:0{n}.000 --> 00:00:0{n + 1}.000 align:start\n{cue}" for n, cue in enumerate(cues))
    import_file(mind, write(tmp_path / "talk.vtt", "\n\n".join(["WEBVTT\nKind: captions", *blocks])))

    assert contents(mind) == ["no bees no bees here"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.vtt", "WEBVTT\n\n00:01,000 --> 00:02,000\nHello\n", "line 3: expected a cue"),
        ("a.json", json.dumps([chatgpt_chat("c", {"author": "Ann"})]), "line 1: mapping.m1.message.author"),
        ("a.json", json.dumps(discord_channel({"content": ["Hello"]})), "line 1: content"),
        (
            "a.json",
            json.dumps([{"id": "c", "current_node": "a", "mapping": {"a": {"parent": "a"}}}]),
            "its own ancestor",
        ),
    ],
)
def test_a_damaged_export_names_the_place(mind, tmp_path, name, data, message):
    with pytest.raises(BadRowsError, match=message):
        import_file(mind, write(tmp_path / name, data))


@pytest.mark.parametrize(
    ("name", "data", "format"),
    [
        ("app.txt", "[2023-03-21 12:00:00] ERROR: no hive\n", "text"),
        ("app.txt", "21/03/2023 12:00:00 - ERROR: no hive\n", "text"),
        ("topics.jsonl", json_lines({"type": "ai", "content": "A"}, {"type": "bees", "content": "B"}), "jsonl"),
        ("servers.csv", "id,user_id,memory,text\n1,ann,8 GB,Slow\n", "csv"),
        ("rules.md", "---\nOnly a line between rules\n---\nMore\n", "markdown"),
    ],
)
def test_a_file_that_only_resembles_an_export_is_read_plainly(mind, tmp_path, name, data, format):
    assert import_file(mind, write(tmp_path / name, data), dry_run=True).format == format


@pytest.mark.parametrize("name", ALSO_PLAIN)
def test_other_line_ends_and_a_byte_order_mark_change_nothing(mind, tmp_path, name):
    def preview(data):
        return import_file(mind, write(tmp_path / name, data), dry_run=True).preview

    text = ALSO_PLAIN[name]
    assert preview(text.replace("\n", "\r\n").encode("utf-8-sig")) == preview(text.encode("utf-16")) == preview(text)
