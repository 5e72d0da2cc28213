"""The text that WhatsApp's "Export chat" writes, on Android or iOS, in the phone's own locale."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from comind_pg.importing.products.reader import Reader, in_one_thread
from comind_pg.importing.records import (
    MAX_RECORD_CHARS,
    TOO_LARGE,
    FileError,
    FileRecord,
    Record,
    Skipped,
    numbered_lines,
)
from comind_pg.importing.text_file import TextFile

# iOS starts what it writes itself with this: a notice, or a stand-in for an attachment.
_OWN_MARK = "\u200e"
_DIRECTION_MARKS = dict.fromkeys([0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)])
_DATE = r"(?P<date>\d{1,4}(?P<separator>[./-]) ?\d\d?(?P=separator) ?\d{1,4})\.?"
_CLOCK = r"(?P<before>[^\d\[\]]{0,12}?)(?P<clock>\d\d?[:.]\d\d(?P<seconds>[:.]\d\d)?)(?P<after>[^\d\[\]:]{0,20}?)"
_STAMP = rf"{_DATE}[,،]? {_CLOCK}"
_STYLES = [
    re.compile(rf"\[{_STAMP}\] "),
    re.compile(rf"\[{_CLOCK}[,،] {_DATE}\] "),
    re.compile(rf"{_STAMP} [-–] "),
    re.compile(rf"{_STAMP}: "),
]
_STAMP_CHARS = 80
# Any other word beside the clock makes a bad row, since it may mean the afternoon.
_CLOCK_WORDS = {
    **dict.fromkeys(["am", "fm", "vorm", "öö", "sa", "πμ", "ص", "上午", "早上", "清晨", "凌晨", "午前", "오전"], "AM"),
    **dict.fromkeys(["pm", "em", "nachm", "ös", "ch", "μμ", "م", "下午", "傍晚", "晚上", "中午", "午後", "오후"], "PM"),
    **dict.fromkeys(["", "klo", "kl", "um", "à", "às", "г", "uhr", "h"], ""),
}
# A notice has no name before a colon, though it may quote a group's title that has one.
_SPEAKER = re.compile(r'([^:"“”„«»\n]{1,100}):(?:\s|$)')
# Such as <Media omitted> or <This message was edited>, in any language.
_PLACEHOLDER = re.compile(r"<(?:[^\W\d]+(?:[ '’][^\W\d]+)+|[^\x00-\x7f]+)>")
_MARKED_ENDING = re.compile(r" ?[\u200e\u200f]<[^<>]*>$")


@dataclass
class _Entry:
    line: int
    stamp: re.Match[str]
    lines: list[str]
    size: int = 0


def _recognises(file: TextFile) -> bool:
    lines = file.head.lstrip().split("\n")
    if file.extension in (".md", ".csv", ".tsv") or not (style := _style_of(lines[0])):
        return False
    stamped = [found for line in lines if (found := _split(line, style))]
    stamp, _ = stamped[0]
    # Programs' logs look much the same, but put the year first or give seconds with no brackets.
    is_like_log = stamp["date"][:4].isdecimal() if stamp[0].startswith("[") else stamp["seconds"]
    has_traces = "\u200e" in file.head or "whatsapp" in f"{file.path.name} {lines[0]}".lower()
    return (has_traces or not is_like_log) and any(_SPEAKER.match(rest) for _, rest in stamped)


def _style_of(line: str) -> re.Pattern[str] | None:
    return next((style for style in _STYLES if _split(line, style)), None)


def _split(line: str, style: re.Pattern[str]) -> tuple[re.Match[str], str] | None:
    """A line's stamp, read without direction marks and with plain spaces and digits, and the rest as it is."""
    places = [place for place, character in enumerate(line[:_STAMP_CHARS]) if ord(character) not in _DIRECTION_MARKS]
    plain = "".join(
        " " if line[place].isspace() else str(unicodedata.decimal(line[place], line[place])) for place in places
    )
    stamp = style.match(plain)
    return (stamp, line[places[stamp.end() - 1] + 1 :]) if stamp else None


def _entries(file: TextFile) -> Iterator[_Entry]:
    # One file has one style, so a stamp in another is part of a message.
    style = _style_of(file.head.lstrip().partition("\n")[0])
    entry = None
    with file.open() as stream:
        for number, line in numbered_lines(stream):
            if style and (found := _split(line, style)):
                if entry:
                    yield entry
                entry = _Entry(line=number, stamp=found[0], lines=[found[1].rstrip()])
            elif entry:
                entry.lines.append(line.rstrip())
                entry.size += len(line)
                if entry.size > MAX_RECORD_CHARS:
                    raise FileError(entry.line, TOO_LARGE)
            elif line.strip():
                raise FileError(number, "a WhatsApp chat starts with a date and a time, and this does not")
    if entry:
        yield entry


def _message(entry: _Entry) -> Record:
    first, *more = entry.lines
    speaker = _SPEAKER.match(first)
    if not speaker:
        return Skipped(entry.line)
    first = first[speaker.end() :]
    if first.startswith(_OWN_MARK) or _PLACEHOLDER.fullmatch(first):
        first = ""
    text = _MARKED_ENDING.sub("", "\n".join([first, *more]).strip())
    if not text:
        return Skipped(entry.line)
    # A tilde marks a name that is not among the phone's contacts.
    name = " ".join(speaker[1].translate(_DIRECTION_MARKS).lstrip("~").split())
    return FileRecord(line=entry.line, fields={"content": text, "speaker": name, "at": _time(entry.stamp)})


def _time(stamp: re.Match[str]) -> str:
    words = (re.sub(r"[. ]", "", stamp[side].lower()) for side in ("before", "after"))
    meanings = (_CLOCK_WORDS.get(word, word) for word in words)
    return " ".join([stamp["date"], stamp["clock"].replace(".", ":"), *filter(None, meanings)])


READER = Reader(
    recognises=_recognises,
    read=lambda file: in_one_thread(map(_message, _entries(file))),
    has_plain_reading=True,
    path_in_export="_chat.txt",
)
