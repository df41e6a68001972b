"""CSV and TSV with a label and a text column, as spreadsheets save them."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from ..errors import UserError
from .textfile import read_text

_LABEL_NAMES = ("label", "class", "category", "type", "target", "v1")
_TEXT_NAMES = ("text", "message", "body", "content", "sms", "email", "v2")
_SEPARATORS = "\t,;|"
_TITLE_ROWS = 20

csv.field_size_limit(64 * 2**20)


def read_table(
    path: Path, label_name: str | None, text_name: str | None
) -> Iterator[tuple[int, str, str]]:
    """Each row's line number, label and text."""
    text = read_text(path)
    labels = (label_name.lower(),) if label_name else _LABEL_NAMES
    texts = (text_name.lower(),) if text_name else _TEXT_NAMES
    header: list[str] = []
    for separator in _SEPARATORS:
        for start, row in islice(_rows(text, separator, path, strict=False), _TITLE_ROWS):  # noqa: B007
            names = [cell.strip().lower() for cell in row]
            if set(names) & set(labels) and set(names) & set(texts):
                header = names
                break
        if header:
            columns = [_column(header, wanted, path) for wanted in (labels, texts)]
            width = len(header)
            break
    else:
        # Without a header, only two columns that start with ham or spam leave no doubt.
        first = text.lstrip().partition("\n")[0].lower().replace('"', "")
        named = (s for s in _SEPARATORS if first.partition(s)[0].strip() in ("ham", "spam"))
        separator, start, columns, width = next(named, ""), 0, [0, 1], 2
        if not separator or label_name or text_name:
            raise UserError(
                f"{path}: no row names a {labels[0]} and a {texts[0]} column; add one, "
                "or name the columns with --label-column and --text-column"
            )

    for line, row in _rows(text, separator, path, strict=True, after=start):
        if [cell.strip().lower() for cell in row] == header:  # files were joined
            continue
        if any(cell.strip() for cell in row[width:]):
            raise UserError(
                f"{path}, line {line}: more than {width} cells; "
                f"put quotes around a text with {separator!r} in it"
            )
        if len(row) <= max(columns) or not row[columns[0]].strip():
            raise UserError(f"{path}, line {line}: the row needs both a label and a text")
        yield line, row[columns[0]], row[columns[1]]


def _column(header: list[str], wanted: tuple[str, ...], path: Path) -> int:
    found = [at for at, name in enumerate(header) if name in wanted]
    exact = [at for at in found if header[at] == wanted[0]]
    if len(exact or found) > 1:
        names = " and ".join(header[at] for at in exact or found)
        raise UserError(f"{path}: {names} could each be the {wanted[0]}; pass --{wanted[0]}-column")
    return (exact or found)[0]


def _rows(
    text: str, separator: str, path: Path, strict: bool, after: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    # Spreadsheets quote tab-separated text, and other programs leave a stray quote in it bare.
    options: list[Literal[0, 3]] = [csv.QUOTE_MINIMAL]
    if strict and separator == "\t":
        options.append(csv.QUOTE_NONE)
    for quoting in options:
        rows, line = [], 1
        source = io.StringIO(text if strict else text[:100_000])
        reader = csv.reader(
            source, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict
        )
        try:
            for row in reader:
                if line > after and any(cell.strip() for cell in row):
                    rows.append((line, row))
                line = reader.line_num + 1
        except csv.Error as error:
            problem = f"{path}, line {line}: {error}; check the quotes"
        else:
            return iter(rows)
    raise UserError(problem)
