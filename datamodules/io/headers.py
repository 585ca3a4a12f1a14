"""A grid of cells -> the rows below its header, with their columns named."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
from pyarrow import compute

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.io.spelling import MISSING, cell_text
from datamodules.io.tables import Table
from datamodules.io.text import HEAD_LINES, arrow_columns

SUMMARY = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def below_header(table: Table) -> Table:
    """Drop titles, a row of totals, and empty rows and columns; name the columns by the header."""
    grid = table.frame
    trimmed = map(compute.utf8_trim_whitespace, arrow_columns(grid))
    filled = np.column_stack([np.asarray(compute.binary_length(each)) > 0 for each in trimmed])
    counts = filled.sum(axis=1)
    if (counts > 0).sum() < (1 if table.dialect.names else 2):
        raise InputError(f"{table.name} has no rows below a header.")
    header, names = _header(table, counts, np.flatnonzero(filled.any(axis=0)).tolist())
    filled[: header + 1] = False
    left_out = {"empty rows": int((counts[header + 1 :] == 0).sum())}

    last = np.flatnonzero(counts)[-1]
    labels = grid.iloc[:, filled[last].argmax()]
    if SUMMARY.fullmatch(labels.iloc[last].strip()) and (labels == labels.iloc[last]).sum() == 1:
        filled[last], left_out["row of totals"] = False, 1
    named = [i for i, name in enumerate(names) if name]
    for column in range(named[0], len(names)):
        if not names[column] and filled[:, column].any():
            raise InputError(
                f"{table.name}, row {grid.index[filled[:, column].argmax()] + 1}: column "
                f"{column + 1} has a value but no name in row {grid.index[header] + 1}. Name it, "
                "or look for a stray separator."
            )
    kept = filled[:, named].any(axis=1)
    left_out["empty rows"] += int((filled.any(axis=1) & ~kept).sum())
    body = grid.set_axis(grid.index + 1).iloc[kept, named]
    return replace(
        table,
        frame=body.set_axis([names[i] for i in named], axis=1),
        lines_above=int(grid.index[header + 1]) if header + 1 < len(grid) else 0,
        left_out={cause: count for cause, count in left_out.items() if count},
    )


def _header(table: Table, counts: np.ndarray, used: list[int]) -> tuple[int, list[str]]:
    """The position of the last row above the data, and the name of each column."""
    # A title fills a cell or two. A header fills as many as a usual row, or all but R's first.
    usual = np.median(counts[counts > 0][:HEAD_LINES])
    header = int(np.argmax(counts >= (usual - 1 if usual > 3 else usual)))
    rows = [list(map(cell_text, row)) for row in table.frame.head(header + 20).to_numpy().tolist()]
    names, given = rows[header], table.dialect.names
    is_data = 2 * _numbers(names) > counts[header]

    if is_data or _has_repeats(names) or not all(names[i] for i in used[1:]):
        for top in range(max(header - 2, 0), min(header + 1, len(rows) - 2)):
            joined = _joined(*rows[top : top + 3])
            if joined and all(joined[i] for i in used[1:]):
                return top + 1, joined
    if len(given) == len(used) and (is_data or _is_like_the_rest(rows[header:], given)):
        by_position = dict(zip(used, given, strict=True))
        first = int(np.argmax(counts > 1)) if len(used) > 1 else header
        return min(first, header) - 1, [by_position.get(i, "") for i in range(len(names))]
    if is_data:
        raise InputError(
            f"{table.name} seems to have no header, since row {header + 1} holds numbers. Add one, "
            f"or name its {len(used)} columns with data.names=[age,sex,...]."
        )
    return header, names


def _numbers(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def _has_repeats(names: list[str]) -> bool:
    return any(n > 1 for n in Counter(fold_name(name) for name in names if name).values())


def _joined(upper: list[str], lower: list[str], data: list[str]) -> list[str] | None:
    """The names of a header in two rows, whose upper cells each span the columns to their right."""
    if _numbers(upper + lower) or not _numbers(data):
        return None
    if min(sum(map(bool, row)) for row in (upper, lower)) < 2:
        return None
    names, group = [], ""
    for above, own in zip(upper, lower, strict=True):
        group = above or (group if own else "")
        names.append(f"{group} {own}".strip())
    return None if _has_repeats(names) else names


def _is_like_the_rest(rows: list[list[str]], given: tuple[str, ...]) -> bool:
    """Whether a first row of words is data. A header has the given names, or stands on numbers."""
    if 2 * len(set(map(fold_name, given)) & set(map(fold_name, rows[0]))) >= len(given):
        return False
    for first, *below in zip(*rows, strict=True):
        cells = [cell for cell in below if cell.casefold() not in MISSING]
        is_word = first.casefold() not in MISSING and not _numbers([first])
        if is_word and cells and _numbers(cells) == len(cells):
            return False
    return True
