"""Read text and Markdown, one memory to a paragraph.

markdown-it-py does not split it, because it needs the whole file in memory, and because it divides some files
differently, so that importing them again would store their text twice.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

from comind_pg.importing.records import MAX_RECORD_CHARS, TOO_LARGE, FileError, FileRecord, numbered_lines

# A log or a long list has no blank lines, so a paragraph also ends at the first line end past this size.
_PARAGRAPH_CHARS = 2000
# A heading is repeated in each paragraph beneath it, so a longer one is taken as a paragraph.
_HEADING_CHARS = 300

_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"={2,}|-{2,}")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,}")


@dataclass
class _Paragraph:
    first_line: int = 0
    lines: list[str] = field(default_factory=list)
    size: int = 0

    def add(self, number: int, line: str) -> None:
        if not self.lines:
            self.first_line = number
        self.lines.append(line)
        self.size += len(line) + 1
        if self.size > MAX_RECORD_CHARS:
            raise FileError(self.first_line, TOO_LARGE)

    def take(self) -> Iterator["_Block"]:
        lines = self.lines
        self.lines = []
        self.size = 0
        if lines:
            yield _Block(line=self.first_line, text="\n".join(lines).rstrip())


@dataclass(frozen=True)
class _Block:
    line: int
    text: str
    heading_level: int = 0


def read_text(stream: TextIO) -> Iterator[FileRecord]:
    for block in _text_blocks(stream):
        yield FileRecord(line=block.line, fields={"content": block.text})


def read_markdown(stream: TextIO) -> Iterator[FileRecord]:
    """Each paragraph starts with the headings above it, so that recall finds it by them."""
    headings: list[_Block] = []
    is_section_empty = False
    for block in _markdown_blocks(stream):
        if not block.heading_level:
            yield FileRecord(line=block.line, fields={"content": f"{_trail(headings)}\n{block.text}".lstrip("\n")})
        else:
            if is_section_empty and block.heading_level <= headings[-1].heading_level:
                yield FileRecord(line=headings[-1].line, fields={"content": _trail(headings)})
            headings = [above for above in headings if above.heading_level < block.heading_level]
            headings.append(block)
        is_section_empty = bool(block.heading_level)
    if is_section_empty:
        yield FileRecord(line=headings[-1].line, fields={"content": _trail(headings)})


def _trail(headings: list[_Block]) -> str:
    return " > ".join(heading.text for heading in headings)


def _text_blocks(stream: TextIO) -> Iterator[_Block]:
    paragraph = _Paragraph()
    for number, line in numbered_lines(stream):
        if line.isspace() or paragraph.size > _PARAGRAPH_CHARS:
            yield from paragraph.take()
        if not line.isspace():
            paragraph.add(number, line.rstrip())
    yield from paragraph.take()


def _markdown_blocks(stream: TextIO) -> Iterator[_Block]:
    paragraph = _Paragraph()
    lines = numbered_lines(stream)
    last_rule = None
    for number, raw_line in lines:
        line = raw_line.rstrip()
        # One line between two rules is front matter, not an underlined heading.
        is_title = len(paragraph.lines) == 1 and paragraph.size <= _HEADING_CHARS and last_rule != number - 2
        if is_title and _UNDERLINE.fullmatch(line):
            (title,) = paragraph.take()
            level = 1 if line.startswith("=") else 2
            yield _Block(line=title.line, text=title.text.strip(), heading_level=level)
        elif len(line) <= _HEADING_CHARS and (heading := _HEADING.fullmatch(line)):
            yield from paragraph.take()
            yield _Block(line=number, text=re.sub(r" #+$", "", heading[2]), heading_level=len(heading[1]))
        elif not line or _RULE.fullmatch(line):
            yield from paragraph.take()
            last_rule = number if line else None
        else:
            if paragraph.size > _PARAGRAPH_CHARS:
                yield from paragraph.take()
            paragraph.add(number, line)
            if fence := _FENCE.match(line):
                _add_code(paragraph, lines, fence=fence[1])
    yield from paragraph.take()


def _add_code(paragraph: _Paragraph, lines: Iterator[tuple[int, str]], fence: str) -> None:
    for number, line in lines:
        paragraph.add(number, line.removesuffix("\n"))
        mark = line.strip()
        if mark.startswith(fence) and not mark.strip(fence[0]):
            return
