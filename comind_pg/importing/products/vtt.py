"""WebVTT transcripts. Teams marks a speaker with a voice tag, and Zoom writes "Name: text"."""

import html
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import webvtt
from webvtt.errors import MalformedCaptionError

from comind_pg.importing.products.reader import Reader, in_one_thread
from comind_pg.importing.records import FileRecord, Record, numbered_lines
from comind_pg.importing.report import BadRow
from comind_pg.importing.text_file import TextFile

_OTHER_BLOCKS = ("WEBVTT", "NOTE", "STYLE", "REGION")
_VOICE_START = re.compile(r"(?=<v[ .])")
_WORD_TIMING = re.compile(r"<[\d:.]+><c>")
# Writers leave the sign in "x < 3" unescaped, and the library would drop all up to the next ">".
_NO_TAG = re.compile(r"<(?![A-Za-z/]|\d+:[\d:.]+>)")
_NAME = re.compile(r"([^:!?\n]{1,60}): ")
_SENTENCE_END = re.compile(r"[.!?…。！？][\"'”’)]*$")
# A transcript with no punctuation would otherwise be one memory.
_MOST_JOINED_CHARS = 600


@dataclass(frozen=True)
class _Cue:
    line: int
    start: str
    speaker: str | None
    text: str


def _read(file: TextFile) -> Iterator[Record]:
    # A colon also occurs in speech, so it marks a name only where most cues have one.
    votes = (1 if not cue.speaker and _NAME.match(cue.text) else -1 for cue in _cues(file) if isinstance(cue, _Cue))
    has_names_in_text = sum(votes) > 0
    held: _Cue | None = None
    for cue in _cues(file):
        if isinstance(cue, _Cue) and has_names_in_text and (name := _NAME.match(cue.text)):
            cue = replace(cue, speaker=name[1], text=cue.text[name.end() :])
        if held and isinstance(cue, _Cue) and _continues(held, cue):
            held = replace(held, text=f"{held.text} {cue.text}")
            continue
        if held:
            yield _record(held)
        held = cue if isinstance(cue, _Cue) else None
        if isinstance(cue, BadRow):
            yield cue
    if held:
        yield _record(held)


def _continues(held: _Cue, cue: _Cue) -> bool:
    """A sentence often runs over several cues."""
    return cue.speaker == held.speaker and len(held.text) < _MOST_JOINED_CHARS and not _SENTENCE_END.search(held.text)


def _record(cue: _Cue) -> FileRecord:
    return FileRecord(line=cue.line, fields={"content": cue.text, "speaker": cue.speaker, "start": cue.start})


def _cues(file: TextFile) -> Iterator[_Cue | BadRow]:
    """The library gets one block at a time, because it gives no line numbers and drops what it cannot read."""
    # YouTube's automatic captions time each word, and roll: a cue starts with the last line of the one before.
    is_rolling = bool(_WORD_TIMING.search(file.head))
    last_line = None
    with file.open() as stream:
        for _, numbered in itertools.groupby(numbered_lines(stream), key=lambda line: line[1] == "\n"):
            numbers, lines = zip(*numbered, strict=True)
            block = "".join(lines).strip()
            if not block or (block.startswith(_OTHER_BLOCKS) and "-->" not in block):
                continue
            try:
                captions = webvtt.from_string(f"WEBVTT\n\n{block}").captions
            except MalformedCaptionError:
                captions = []
            if len(captions) < max(block.count("-->"), 1):
                yield BadRow(line=numbers[0], message="expected a cue, with times like 00:00:01.000 --> 00:00:04.000")
                continue
            for caption in captions:
                shown = [line for line in caption.lines if line.strip()]
                if is_rolling and shown:
                    if _words(shown[0]) == last_line:
                        del shown[0]
                    last_line = _words(shown[-1]) if shown else last_line
                for span in _VOICE_START.split("\n".join(shown)):
                    voice = webvtt.Caption(text=span).voice
                    speaker = html.unescape(voice) if voice else None
                    if text := _words(span):
                        yield _Cue(line=numbers[0], start=caption.start, speaker=speaker, text=text)


def _words(markup: str) -> str:
    return " ".join(html.unescape(webvtt.Caption(text=_NO_TAG.sub("&lt;", markup)).text).split())


READER = Reader(
    recognises=lambda file: file.head.lstrip().startswith("WEBVTT"),
    read=lambda file: in_one_thread(_read(file)),
    has_plain_reading=True,
)
