"""The text that WhatsApp's "Export chat" writes, on Android or iOS, in the phone's own locale."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from comind_pg.importing.products.reader import Reader, in_one_thread
from comind_pg.importing.products.whatsapp_dates import day_of, find_order
from comind_pg.importing.records import (
    MAX_RECORD_CHARS,
    TOO_LARGE,
    FileError,
    FileRecord,
    Record,
    RowError,
    Skipped,
    numbered_lines,
)
from comind_pg.importing.report import BadRow
from comind_pg.importing.text_file import TextFile
from comind_pg.importing.times import DateOrder

# iOS starts what it writes itself with this: a notice, or a stand-in for an attachment.
_OWN_MARK = "\u200e"
_DIRECTION_MARKS = dict.fromkeys([0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)])
_DATE = r"(?P<date>\d{1,4}(?P<separator>[./-]) ?\d\d?(?P=separator) ?\d{1,4})\.?"
_DIGITS = r"\d\d?(?:[:.]| h )\d\d(?P<seconds>[:.]\d\d| min \d\d s)?"
_CLOCK = rf"(?P<before>[^\d\[\]]{{0,12}}?)(?P<clock>{_DIGITS})(?P<after>[^\d\[\]:]{{0,20}}?)"
_STAMP = rf"{_DATE}[,،]? {_CLOCK}"
_STYLES = [
    re.compile(rf"\[{_STAMP}\] "),
    re.compile(rf"\[{_CLOCK}[,،] {_DATE}\] "),
    re.compile(rf"{_STAMP} [-–] "),
    re.compile(rf"{_STAMP}: "),
]
_STAMP_CHARS = 80
_STAMP_WORDS = re.compile(r"[^\W\d][^\d,،\[\]:–-]*")
# Any other word beside the clock makes a bad row, since it may mean the afternoon.
_CLOCK_WORDS = {
    **dict.fromkeys(["am", "fm", "vorm", "öö", "sa", "πμ", "ص", "上午", "早上", "清晨", "凌晨", "午前", "오전"], "AM"),
    **dict.fromkeys(["pm", "em", "nachm", "ös", "ch", "μμ", "م", "下午", "傍晚", "晚上", "中午", "午後", "오후"], "PM"),
    **dict.fromkeys(["", "klo", "kl", "um", "à", "às", "г", "ч", "be", "uhr", "h"], ""),
}
# A notice has no name before a colon, though it may quote a group's title that has one.
_SPEAKER = re.compile(r'([^:"“”„«»\n]{1,100}):(?:\s|$)')
# Such as <Media omitted> or <This message was edited>, in any language.
_PLACEHOLDER = re.compile(r"<(?:[^\W\d]+(?:[ '’][^\W\d]+)+|[^\x00-\x7f]+)>")
_MARKED_ENDING = re.compile(r" ?[\u200e\u200f]<[^<>]*>$")
# On iOS it follows a caption or a file's name, and may have several marked parts.
_ATTACHMENT = re.compile(r"(?: •)? \u200e.*$")


@dataclass
class _Entry:
    line: int
    stamp: re.Match[str]
    lines: list[str]
    has_attachment: bool
    size: int = 0


def _resembles(file: TextFile) -> bool:
    lines = file.head.lstrip().split("\n")
    if file.extension in (".md", ".csv", ".tsv") or not (first := _first_stamp(file)):
        return False
    return any(_SPEAKER.match(found[1]) for line in lines if (found := _split(line, first.re)))


def _recognises(file: TextFile) -> bool:
    if not (_resembles(file) and (first := _first_stamp(file))):
        return False
    # Programs' logs look much the same, but put the year first or give seconds with no brackets.
    is_like_log = first["date"][:4].isdecimal() if first[0].startswith("[") else first["seconds"]
    first_line = file.head.lstrip().partition("\n")[0]
    return not is_like_log or _OWN_MARK in file.head or "whatsapp" in f"{file.path.name} {first_line}".lower()


def _first_stamp(file: TextFile) -> re.Match[str] | None:
    line = file.head.lstrip().partition("\n")[0]
    return next((found[0] for style in _STYLES if (found := _split(line, style))), None)


def _split(line: str, style: re.Pattern[str]) -> tuple[re.Match[str], str] | None:
    """A line's stamp, read without direction marks and with plain spaces and digits, and the rest as it is."""
    places = [place for place, character in enumerate(line[:_STAMP_CHARS]) if ord(character) not in _DIRECTION_MARKS]
    plain = "".join(
        " " if line[place].isspace() else str(unicodedata.decimal(line[place], line[place])) for place in places
    )
    stamp = style.match(plain)
    return (stamp, line[places[stamp.end() - 1] + 1 :]) if stamp else None


def _is_written_like(stamp: re.Match[str], first: re.Match[str]) -> bool:
    """A phone writes all its stamps in one shape, so a date in another is part of a message."""
    if _shape(stamp) != _shape(first):
        return False
    numbers = zip(re.findall(r"\d+", stamp[0]), re.findall(r"\d+", first[0]), strict=True)
    return all(len(number) > 1 for number, model in numbers if model.startswith("0") and len(model) > 1)


def _shape(stamp: re.Match[str]) -> str:
    return re.sub(r"\d\d?", "0", _STAMP_WORDS.sub("a", stamp[0]))


def _entries(file: TextFile) -> Iterator[_Entry]:
    first = _first_stamp(file)
    entry = None
    with file.open() as stream:
        for number, line in numbered_lines(stream):
            if first and (found := _split(line, first.re)) and _is_written_like(found[0], first):
                if entry:
                    yield entry
                has_attachment = line.startswith(f"{_OWN_MARK}[")
                entry = _Entry(line=number, stamp=found[0], lines=[found[1].rstrip()], has_attachment=has_attachment)
            elif entry:
                entry.lines.append(line.rstrip())
                entry.size += len(line)
                if entry.size > MAX_RECORD_CHARS:
                    raise FileError(entry.line, TOO_LARGE)
            elif line.strip():
                raise FileError(number, "a WhatsApp chat starts with a date and a time, and this does not")
    if entry:
        yield entry


def _read(file: TextFile) -> Iterator[Record]:
    order = file.date_order or find_order((entry.line, entry.stamp["date"]) for entry in _entries(file))
    return in_one_thread(_message(entry, order) for entry in _entries(file))


def _message(entry: _Entry, order: DateOrder) -> Record:
    first, *more = entry.lines
    speaker = _SPEAKER.match(first)
    if not speaker:
        return Skipped(entry.line)
    first = first[speaker.end() :]
    if first.startswith(_OWN_MARK) or _PLACEHOLDER.fullmatch(first):
        first = ""
    text = _MARKED_ENDING.sub("", "\n".join([first, *more]).strip())
    if entry.has_attachment:
        text = _ATTACHMENT.sub("", text)
    if not (text := text.translate(_DIRECTION_MARKS).strip()):
        return Skipped(entry.line)
    # A tilde marks a name that is not among the phone's contacts.
    name = " ".join(speaker[1].translate(_DIRECTION_MARKS).lstrip("~").split())
    try:
        at = _time(entry.stamp, order)
    except RowError as error:
        return BadRow(line=entry.line, message=str(error))
    return FileRecord(line=entry.line, fields={"content": text, "speaker": name, "at": at})


def _time(stamp: re.Match[str], order: DateOrder) -> str:
    words = (re.sub(r"[., ]", "", stamp[side].lower()) for side in ("before", "after"))
    meanings = (_CLOCK_WORDS.get(word, word) for word in words)
    clock = ":".join(re.findall(r"\d+", stamp["clock"]))
    return " ".join([str(day_of(stamp["date"], order)), clock, *filter(None, meanings)])


READER = Reader(
    recognises=_recognises,
    read=_read,
    resembles=_resembles,
    has_plain_reading=True,
    path_in_export="_chat.txt",
)
