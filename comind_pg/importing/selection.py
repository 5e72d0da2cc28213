"""Choose which files to read, and the encoding and the format of each."""

from dataclasses import dataclass
from pathlib import PurePath

from comind_pg import Mind
from comind_pg.errors import InvalidInputError
from comind_pg.importing.encoding import choose_encoding
from comind_pg.importing.formats import READERS, Format, recognise, refuse_tenant_export
from comind_pg.importing.options import Options
from comind_pg.importing.products.note import NOTE_ID
from comind_pg.importing.report import ImportReport, add_unread_file
from comind_pg.importing.source import Source
from comind_pg.importing.text_file import TextFile


@dataclass(frozen=True)
class Selected:
    source: Source
    encoding: str
    format: Format
    resembles: tuple[Format, ...] = ()
    """What else it may be, if it is read plainly."""

    def text_file(self, options: Options) -> TextFile:
        return TextFile(
            path=self.source.path, encoding=self.encoding, names=options.names, date_order=options.date_order
        )


def select_files(
    mind: Mind, sources: list[Source], options: Options, report: ImportReport
) -> tuple[list[Selected], list[tuple[Source, InvalidInputError]]]:
    """The files to read, and those that should be read but cannot. The report lists the rest."""
    outcomes: dict[Source, Selected | InvalidInputError] = {}
    for source in filter(lambda source: source.is_wanted, sources):
        try:
            outcomes[source] = _select(mind, source, options)
        except InvalidInputError as error:
            outcomes[source] = error

    exports = {_export_folder(file, options) for file in outcomes.values() if isinstance(file, Selected)}
    selected, failed = [], []
    for source in sources:
        outcome = outcomes.get(source)
        format = outcome.format if isinstance(outcome, Selected) else None
        # An export comes with settings, account details and uploads, which are no rows.
        is_export = format in READERS and format != "note"
        is_side_file = not is_export and not exports.isdisjoint(PurePath(source.scope).parents)
        is_asked_for = format == options.format if options.format else not is_side_file
        if outcome is None or (source.is_member and not is_asked_for):
            add_unread_file(report, source.name)
        elif isinstance(outcome, Selected):
            selected.append(outcome)
            report.possible_formats += sorted(set(outcome.resembles) - set(report.possible_formats))
        else:
            failed.append((source, outcome))
    return selected, failed


def _select(mind: Mind, source: Source, options: Options) -> Selected:
    if source.problem:
        raise InvalidInputError(source.problem)
    encoding = choose_encoding(source.path, named=options.encoding)
    file = TextFile(path=source.path, encoding=encoding, names=options.names)
    refuse_tenant_export(file)
    if options.format and (not source.is_member or options.format == file.plain_format):
        return Selected(source=source, encoding=encoding, format=options.format)
    format = recognise(file)
    if format == "markdown" and (source.is_member or _is_known_as_note(mind, source, options)):
        format = "note"
    resembles = tuple(name for name, reader in READERS.items() if format not in READERS and reader.resembles(file))
    if options.format in resembles:
        return Selected(source=source, encoding=encoding, format=options.format)
    return Selected(source=source, encoding=encoding, format=format, resembles=resembles)


def _is_known_as_note(mind: Mind, source: Source, options: Options) -> bool:
    """A note stays one, also when it loses its front matter or is imported without its folder."""
    place = {"context": options.context, "thread": options.thread, "source_scope": source.scope}
    return mind.source_status([{"content": "-", "source_id": NOTE_ID, **place}]) != ["new"]


def _export_folder(file: Selected, options: Options) -> PurePath | None:
    reader = READERS.get(file.format)
    # Unlike its path, a member's scope leads through the archives that hold it.
    place = PurePath(file.source.scope)
    if not (file.source.is_member and reader and reader.path_in_export and place.match(reader.path_in_export)):
        return None
    if not reader.has_own_name(file.text_file(options)):
        return None
    return place.parents[reader.path_in_export.count("/")]
