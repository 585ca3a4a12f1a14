"""XES (IEEE 1849), streamed into the table that pm4py would write as CSV.

Every value is kept as text, because one key can have several XML types in one file. Memory holds
four bytes for each value and one copy of each distinct text, never the document.
"""

import gzip
import zlib
from array import array
from collections import defaultdict
from pathlib import Path
from xml.parsers import expat

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.io.files import named
from datamodules.io.tables import Dialect, Table
from datamodules.io.unpacking import check_packed

DEEPEST = 64
CASE = "case:concept:name"


class _Column:
    def __init__(self) -> None:
        self.texts: dict[str, int] = {"": 0}
        self.rows, self.codes = array("i"), array("i")

    def values(self, length: int) -> pd.Categorical:
        codes = np.zeros(length, dtype=np.int32)
        codes[np.asarray(self.rows)] = self.codes
        return pd.Categorical.from_codes(codes, pd.Index(list(self.texts)))


def read_xes(path: Path, dialect: Dialect) -> tuple[Table, int]:
    """The events, each with its line number and its trace's attributes; and the empty traces."""
    parser = expat.ParserCreate()
    of_events: dict[str, _Column] = defaultdict(_Column)
    of_traces: dict[str, _Column] = defaultdict(_Column)
    lines, trace_of, trace_lines = array("i"), array("i"), array("i")
    # For each open element: the columns that its attributes go to, their row, and their prefix.
    outside: tuple[dict[str, _Column] | None, int, str] = (None, 0, "")
    stack = [outside]

    def refuse(problem: str) -> InputError:
        return InputError(f"{path}, line {parser.CurrentLineNumber}: {problem}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        columns, row, prefix = stack[-1]
        key = attributes.get("key")
        if len(stack) > DEEPEST:
            raise refuse(f"elements are nested more than {DEEPEST} deep. This is no event log.")
        if key is not None and columns is not None:
            if (value := attributes.get("value")) is not None:
                column = columns[prefix + key]
                column.rows.append(row)
                column.codes.append(column.texts.setdefault(value, len(column.texts)))
            stack.append((columns, row, f"{prefix}{key}/"))
        elif tag.rpartition(":")[2] == "event":
            if columns is not of_traces:
                raise refuse("this event is in no trace. Put it inside its case's <trace>.")
            stack.append((of_events, len(lines), ""))
            lines.append(parser.CurrentLineNumber)
            trace_of.append(row)
        elif tag.rpartition(":")[2] == "trace":
            stack.append((of_traces, len(trace_lines), "case:"))
            trace_lines.append(parser.CurrentLineNumber)
        else:
            stack.append(stack[-1])

    def entity(*_: object) -> None:
        raise refuse("XML entities are never expanded. Remove the declaration.")

    parser.StartElementHandler, parser.EntityDeclHandler = start, entity
    parser.EndElementHandler = lambda _: stack.pop()
    try:
        check_packed(path)
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
            parser.ParseFile(stream)
    except expat.ExpatError as error:
        raise InputError(f"{path} is not well-formed XML ({error}). Export it again.") from error
    except (OSError, EOFError, zlib.error, LookupError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Fetch or export it again.") from error
    if not lines:
        raise InputError(f"{path} holds no events. Check that it is an XES log.")

    traces = {key: column.values(len(trace_lines)) for key, column in of_traces.items()}
    traces.setdefault(CASE, pd.Categorical(np.arange(1, len(trace_lines) + 1).astype(str)))
    if (again := pd.Series(traces[CASE]).duplicated().to_numpy()).any():
        at = int(again.argmax())
        raise InputError(
            f"{path}, line {trace_lines[at]}: a second trace is named '{traces[CASE][at]}'. "
            "Give each its own concept:name."
        )
    frame = {key: column.values(len(lines)) for key, column in of_events.items()}
    frame |= {key: values.take(np.asarray(trace_of)) for key, values in traces.items()}
    table = Table(str(path), pd.DataFrame(frame, np.asarray(lines)), dialect, place="line")
    return named(table, numbered=True), len(trace_lines) - len(set(trace_of))
