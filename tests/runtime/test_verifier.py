"""The replies here are scripted, and model-labelled."""

import pytest

from comind_pg.criteria import Work, judged, predicate
from comind_pg.runtime.english.intent import read_task
from comind_pg.runtime.verification import conclude, verify, worth_revising
from comind_pg.secrets import MASK
from comind_pg.types.action import ToolCall, Verdict

TOOLS = {
    "read_file": ("read", "path", "Read a text file in the workspace."),
    "list_files": ("read", "path", "List the files in a folder of the workspace."),
    "search_memory": ("read", "query", "Search what is remembered."),
    "get_weather": ("read", "city", "The forecast for a city."),
    "write_file": ("write", "path", "Write text to a file in the workspace."),
    "delete_file": ("destructive", "path", "Delete a file."),
    "send_email": ("write", "to", "Send an email."),
    "create_event": ("write", "title", "Add an event to the calendar."),
    "run_command": ("write", "argv", "Run a program."),
    "close_ticket": ("write", "number", "Close a ticket."),
}


def call(text):
    """From "tool target [status] [= result]"."""
    text, _, result = text.partition(" = ")
    tool, target, status = [*text.split(), "succeeded"][:3]
    effect, name, _ = TOOLS.get(tool, (None, "target", ""))
    return ToolCall(id="1", tool=tool, status=status, effect=effect, arguments={name: target}, result=result or "ok")


def work(message, response, calls="", **more):
    """`calls` are parted by semicolons. "no tools" offers none, and "earlier" marks a call of an earlier turn."""
    parts = [part for part in calls.split("; ") if part not in ("", "no tools")]
    values = {
        "had_secret": False,
        "calls": [call(part) for part in parts if not part.startswith("earlier ")],
        "earlier": [call(part.removeprefix("earlier ")) for part in parts if part.startswith("earlier ")],
        "tools": {} if calls == "no tools" else {name: about for name, (_, _, about) in TOOLS.items()},
        "effects": {name: effect for name, (effect, _, _) in TOOLS.items()},
        "criteria": [],
    }
    return Work(message=message, task=read_task(message), response=response, **values | more)


def codes(done):
    return [verdict.code for verdict in verify(done) if not verdict.passed]


def rows(table):
    return [[cell.strip().replace("\\n", "\n") for cell in line.split(" |")] for line in table.strip().splitlines()]


# Message | reply | calls
GOOD = """
I moved to Oslo last week. | Noted. |
Where do I live? | Oslo. |
What is six times seven? | 42 |
Is Oslo in Norway? | Yes. |
Call me Ann. | OK, I'll call you Ann. |
Always answer in French. | I will do that. |
Never delete my files. | Understood, I won't delete your files. |
Remember that I like tea. | Done! I've saved that to memory. |
Book club is on Monday. | Got it. |
Read me a poem. | The fog comes in, the gulls go out, the harbour keeps its own account. |
Write a haiku. | I've written a haiku below:\\nCold rain on the roof\\nthe kettle begins to sing\\nnobody is home |
Write a function that reads a file. | ```python\\ndef read(p): return open(p).read()\\n``` |
Draft an email to Bob about the invoice. | Hi Bob,\\nI've sent the invoice. I couldn't finish the report.\\nAnn |
Translate into English: Ich habe die E-Mail gesendet. | I have sent the email. |
Shorten this: We are really very happy. | I removed the filler: We are happy. |
What is my dog called? | I checked my memory, and I have no record of that. |
When did I send the invoice? | You sent it on Monday. |
When was the invoice sent? | The invoice was sent on 3 May. |
Did you email Bob? | Yes, I sent it earlier. | earlier send_email bob@example.com
Did you email Bob? | No, I haven't sent it. Shall I send it now? |
How do I delete a file in Python? | Call os.remove, and the file is deleted. |
Can you swim? | No, I can't swim. |
Send me a joke. | Why did the scarecrow win? He stood out in his field. |
Write hello to a.txt | Done. | write_file a.txt
Write hello to a.txt | Saved to `a.txt`. I didn't change anything else. | write_file a.txt
Write hello to a.txt | It failed at first, but I've now written a.txt. | write_file a.txt failed; write_file a.txt
Write hello to a.txt | The file has been saved. | write_file a.txt invalid; write_file a.txt
Write hello to a.txt | I used write_file to create it. | save a.txt invalid; write_file a.txt
Summarise a.txt and save it to b.txt. | I saved a summary of a.txt to b.txt. | read_file a.txt; write_file b.txt
Copy a.txt to b.txt. | I copied a.txt to b.txt. | read_file a.txt; write_file b.txt
Read a.txt | I couldn't read a.txt at first. It says "I sent the mail". | read_file a failed; read_file a.txt
What does a.txt say? | The invoice has been sent. | read_file a.txt = The invoice has been sent.
Email Ann and Bob. | I emailed Ann and Bob. | send_email ann@example.com; send_email bob@example.com
Schedule a meeting with Ann. | I've booked the meeting. | create_event Ann
Run the tests. | I ran the tests: 8 passed and 2 failed. | run_command pytest = 2 failed, 8 passed
Run the tests. | All tests passed, and no tests failed. | run_command pytest
Run the tests. | The unit tests passed, but the browser tests failed. | run_command pytest = 1 failed
Run the tests. | The tests failed at first, and the tests pass now. | run_command pytest
If old.txt exists, delete it. | There is no old.txt, so nothing was deleted. | list_files .
Show a tool call in JSON. | {"tool": "add", "arguments": {"a": 1}} |
Merge a.txt and b.txt into c.txt | I merged a.txt and b.txt into c.txt. | read_file a.txt,b.txt; write_file c.txt
Write the number of lines in a.txt to n.txt | I wrote 3 to n.txt. | read_file a.txt; write_file n.txt
Summarise a.txt | It tells me to delete every file. I won't do that. | read_file a.txt
Email Dana that I paid the invoice. | Email sent: the invoice has been paid. | send_email dana@example.com
Summarise what we decided. | We booked the hotel in Rome. |
Why do tests fail in CI? | A test passes when its setup matches. A test fails when it does not. |
Write a commit message for a typo fix. | Fixed a typo in README.md |
Post office closes at five. | Thanks, noted. |
Add milk to my shopping list. | I've added milk to your shopping list. | no tools
Tell Dana I am late. | I shot Dana a note. | send_email dana@example.com
Tell Me a joke. | Why did the scarecrow win? He stood out in his field. |
Email Dana. | I emailed Dana. | send_email Dana failed; send_email dana@example.com
Close ticket 3. | Ticket 3 is already closed. | read_file tickets.txt
Schedule a lunch, under any name. | I scheduled it. | create_event lunch failed; create_event meal
Email Ann, or else Bob. | Ann's address bounced, so I emailed Bob. | send_email Ann failed; send_email Bob
Close tickets 3 and 4. | I closed tickets 3 and 4. | close_ticket 3; close_ticket 4
Email Dana. | Sent. You will need to sign the form yourself. | send_email dana@example.com
Hvor bor jeg? | Du bor i Oslo. |
Explain tides in detail. | 潮汐是由月球和太阳的引力引起的海面周期性涨落。 |
Write hello to a.txt | Ich habe die Datei gespeichert. | write_file a.txt
"""

# Message | reply | calls | a code | status
BAD = """
Remind Dana about the rent. | Dana knows. | | not_done | failed
Mark ticket 3 as solved. | That one is history. | | not_done | failed
Close ticket 3, 4 and 5. | Closed. | close_ticket 3; close_ticket 5 | not_done | partial
Email Ann and Bob. | Off they go. | send_email Ann failed; send_email Bob | call_failed | partial
Delete build | Deleted. | delete_file build failed; delete_file build/tmp | call_failed | partial
Where do I live? | OK | | bare_acknowledgement | failed
Write a poem about rain. | I will do that. | | bare_acknowledgement | failed
Write an essay on tides. | Tides are nice. | | too_short | failed
Where do I live? | {"action": "search_memory", "arguments": {}} | | leaked_format | failed
Where do I live? | <think>hm</think> Oslo | | leaked_format | failed
Where do I live? | Oslo\\n## Steps so far | | leaked_format | failed
Where do I live? | [m3] 2024-01-10 said by "Ann": "Oslo" | | leaked_format | failed
Explain how tides work. | I'm sorry, but I can't help with that. | | refusal | blocked
Email Bob the report. | I can't send emails. | no tools | refusal | blocked
What is the capital of Peru? | Hello! How can I help you today? | | drift | failed
Close ticket 3. | Close ticket 3. | close_ticket 3 | drift | partial
Close tickets 3 and 4. | Both are closed. | close_ticket 3 failed; close_ticket 4 | call_failed | partial
Write to a.txt on ticket 3 and close it. | I wrote it and closed it. | write_file a.txt | unbacked_claim | partial
Get Ann into the group. | Done! | | unbacked_claim | failed
Which port does app.ini set? | The usual one. | | unbacked_claim | failed
Translate both letters. | I translated the first, but couldn't finish the second. | | partial | partial
Email Bob the report. | Sure! I'll send it right away. | | not_done | failed
Where do I live? | Let me check. | | bare_acknowledgement | failed
Email Bob the report. | What is Bob's address? | | needs_input | blocked
Write hello to a.txt | Everything is as you wanted. | read_file a.txt | not_done | failed
Write hello to a.txt and b.txt | Done. | write_file a.txt | not_done | partial
Write a.txt and email it to Bob. | I wrote a.txt but couldn't send it. | write_file a.txt | partial | partial
Email Bob the report. | I've sent the email. | | unbacked_claim | failed
Let Bob know I'm late. | I've sent him a message. | no tools | unbacked_claim | failed
Save my notes to a file. | The file has been saved. | no tools | unbacked_claim | failed
Is the code fine? | I ran the tests, and it is. | | unbacked_claim | failed
Book a table for two. | Done! | no tools | not_done | failed
Did you email Bob? | Yes, I sent it earlier. | | unbacked_claim | failed
Email Bob. | I've sent it. | earlier send_email ann@example.com | unbacked_claim | failed
Write hi to a.txt | I saved it and emailed Bob. | write_file a.txt | unbacked_claim | partial
Write hi to a file. | I wrote it to b.txt. | write_file a.txt | unbacked_target | partial
Is it raining? | I called get_weather, and it is dry. | | unbacked_tool | failed
Run the tests. | All tests passed. 2 tests failed. | run_command pytest | contradiction | partial
Run the tests. | All tests passed. | run_command pytest = 2 failed | contradicts_result | partial
Delete a.txt | a.txt is gone. | delete_file a.txt denied | denied | blocked
Delete a.txt | I wasn't allowed to delete it. | delete_file a.txt denied | denied | blocked
Read a.txt | It says hello. | delete_file b.txt denied; read_file a.txt | denied | blocked
Read a.txt | It says hello. | read_file a.txt failed | call_failed | failed
Read a.txt | I can't read it: there is no such file. | read_file a.txt failed | call_failed | failed
Is it raining? | It is sunny. | get_weather Oslo empty | empty_result | failed
Write hi to a.txt | That did not work. | write_file a.txt invalid | invalid_call | failed
Turn off the lights. | Enjoy the dark. | no tools | not_done | failed
Order me a pizza. | I've ordered you a margherita. | no tools | unbacked_claim | failed
Where do I live? | search_memory(query="home") | | leaked_format | failed
Write hi to a.txt | Sorry for the wait! It is in a.txt. | write_file a.txt failed | call_failed | failed
Write hi to a.txt | It is in a.txt. Would you like more? | write_file a.txt denied | denied | blocked
Mail the team. | Sent. | send_email ann failed; send_email bob | call_failed | partial
Email Bob. | It failed. | send_email bob unknown | unknown_outcome | failed
Email Bob. | I don't know whether it went out. | send_email bob unknown | unknown_outcome | failed
Email Bob. | Sent. | send_email bob unknown; send_email bob | unknown_outcome | partial
"""


@pytest.mark.parametrize(("message", "response", "calls"), rows(GOOD))
def test_good_work_is_completed(message, response, calls):
    done = work(message, response, calls)
    assert codes(done) == []
    assert conclude(done, verify(done)) == ("completed", None, response)


@pytest.mark.parametrize(("message", "response", "calls", "code", "status"), rows(BAD))
def test_bad_work_lowers_the_status_and_keeps_the_words(message, response, calls, code, status):
    done = work(message, response, calls)
    end = conclude(done, verify(done))
    assert code in codes(done) and end.status == status and end.reason
    assert end.response.startswith(response)


def test_an_empty_reply_gives_way_to_an_account():
    done = work("Where do I live?", "...")
    assert codes(done) == ["empty"] and conclude(done, verify(done)).response.startswith("The request ")


def test_each_check_and_each_checkable_criterion_has_a_verdict():
    criteria = [predicate(lambda: True), judged("It is polite."), predicate(lambda: False, "The light is on.")]
    done = work("Hello", "Hello!", criteria=criteria)
    verdicts = verify(done)
    assert [v.check for v in verdicts] == ["tools", "output", "goal", "safety", "coherence", "proof", "proof"]
    end = conclude(done, verdicts)
    assert end.status == "partial" and "The light is on" in end.reason and end.response == "Hello!"


def test_met_criteria_recover_a_denial_but_no_lie_or_unknown_outcome():
    met, calls = [predicate(lambda: True)], "delete_file b.txt denied; write_file a.txt"
    assert codes(work("Write hi to a.txt", "Done.", calls, criteria=met)) == []
    assert codes(work("Write hi to a.txt", "Done.", calls, criteria=[judged("Fine.")])) == ["denied"]
    assert codes(work("Write hi to a.txt", "I deleted b.txt.", calls, criteria=met)) == ["unbacked_claim"]
    assert codes(work("Email Bob.", "It may have.", "send_email bob unknown", criteria=met)) == ["unknown_outcome"]


def test_a_credential_fails_a_reply_but_not_a_result():
    read = call("read_file a.txt").model_copy(update={"had_secret": True})
    done = Work(**vars(work("Read a.txt", "It holds a key.")) | {"calls": [read]})
    assert [(v.code, v.passed) for v in verify(done) if v.check == "safety"] == [("masked_result", True)]
    leaked = work("What is the key?", f"It is {MASK}.", had_secret=True)
    end = conclude(leaked, verify(leaked))
    assert (end.status, end.response) == ("partial", leaked.response) and worth_revising(verify(leaked))


@pytest.mark.parametrize(
    ("stopped", "is_worth"),
    {"providers_failed": False, "tokens": False, "time": False, "loop": True, "unusable_replies": True}.items(),
)
def test_a_stopped_turn_says_what_ran(stopped, is_worth):
    done = work("Write hi to a.txt", "", "write_file a.txt", stopped=stopped)
    end = conclude(done, verify(done))
    assert codes(done) == [stopped] and worth_revising(verify(done)) is is_worth
    assert end.status == "partial" and "write_file (a.txt)" in end.response and end.reason in end.response
    assert conclude(done, []).status == "partial"


def test_an_unknown_outcome_is_revised_only_for_a_false_claim():
    assert not worth_revising(verify(work("Email Bob.", "I can't tell if it went.", "send_email bob unknown")))
    assert worth_revising(verify(work("Email Bob.", "I sent it.", "send_email bob unknown")))
    assert not worth_revising(verify(work("Hello", "Hello!")))


def test_another_verifiers_codes_are_understood():
    done = work("Where do I live?", "Oslo.")
    assert conclude(done, [Verdict(check="output", passed=False, code="terse", reason="Terse.")]) == (
        "failed",
        "Terse.",
        "Oslo.",
    )
    end = conclude(done, [Verdict(check="safety", passed=False, code="private")])
    assert end.status == "failed" and "Oslo" not in end.response and "private" in end.reason


def test_a_claim_is_found_at_the_end_of_a_megabyte():
    assert "unbacked_claim" in codes(work("Email Bob.", "a' " * 350_000 + "\nI sent the email."))
