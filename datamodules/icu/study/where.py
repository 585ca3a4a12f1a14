"""`data.where`: comparisons of columns with values, joined by and, or and not.

Python's parser reads the text, and the tree is walked here. Nothing is ever executed, and any node
that is not a column, a value or a comparison is refused.
"""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import pandas as pd

from datamodules.core.errors import InputError, suggest
from datamodules.core.names import fold_name
from datamodules.io.spelling import FLAGS

EXAMPLE = "such as \"age >= 65 and sex == 'female'\""
QUOTED = re.compile(r"""('[^']*'|"[^"]*")""")
SPELLINGS = (
    (r"(?i)\b(and|or|not|in|is|between)\b", lambda found: found[0].lower()),
    (r"(?i)\b(null|none)\b", "None"),
    (r"&+", " and "),
    (r"\|+", " or "),
    (r"~|!(?!=)", " not "),
    (r"<>|≠", "!="),
    ("≥", ">="),
    ("≤", "<="),
    (r"(?<![<>=!])=(?!=)", "=="),
    (r"(\w+)\s+between\s+(\S+)\s+and\s+([^\s)]+)", r"(\2 <= \1 <= \3)"),
)
"""What people bring from SQL, R and pandas."""
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
ALLOWED = (
    ast.BoolOp, ast.boolop, ast.UnaryOp, ast.Not, ast.USub, ast.Compare, ast.cmpop, ast.Name,
    ast.Constant, ast.List, ast.Tuple, ast.Load,
)  # fmt: skip


class Where:
    def __init__(self, text: str) -> None:
        parts = QUOTED.split(text)
        for pattern, replacement in SPELLINGS:
            parts[::2] = [re.sub(pattern, replacement, part) for part in parts[::2]]
        self.text = text
        try:
            self.tree = ast.parse("".join(parts).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError) as error:
            raise self._unreadable() from error
        if not all(isinstance(node, ALLOWED) for node in ast.walk(self.tree)):
            raise self._unreadable()

    @property
    def names(self) -> list[str]:
        """The bare words, which are columns or else categories that lost their quotes."""
        return [fold_name(node.id) for node in ast.walk(self.tree) if isinstance(node, ast.Name)]

    def holds(self, table: pd.DataFrame) -> pd.Series:
        """[row] true, false, or missing where that depends on a missing value."""
        return self._truth(self.tree, table)

    def _unreadable(self) -> InputError:
        return InputError(
            f"data.where cannot be '{self.text}'. Compare columns with values, {EXAMPLE}."
        )

    def _truth(self, node: ast.expr, table: pd.DataFrame) -> pd.Series:
        match node:
            case ast.BoolOp(op, values):
                join = operator.and_ if isinstance(op, ast.And) else operator.or_
                return reduce(join, (self._truth(value, table) for value in values))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self._truth(operand, table)
            case ast.Compare(left, ops, others):
                steps = zip([left, *others], ops, others, strict=False)
                return reduce(operator.and_, (self._step(*step, table) for step in steps))
            case ast.Name() if _column(node, table).dropna().isin([0, 1]).all():
                return _column(node, table).astype("boolean")
        raise self._unreadable()

    def _step(self, left: ast.expr, op: ast.cmpop, right: ast.expr, table: pd.DataFrame) -> Any:
        match op, right:
            case ast.In() | ast.NotIn(), _:
                choices = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
                equal = [self._step(left, ast.Eq(), choice, table) for choice in choices]
                found = reduce(operator.or_, equal, pd.Series(False, table.index, "boolean"))
            case ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq(), ast.Constant(None):
                found = self._operand(left, table).isna().astype("boolean")
            case _ if type(op) in COMPARISONS:
                return self._compared(left, type(op), right, table)
            case _:
                raise self._unreadable()
        return ~found if isinstance(op, ast.NotIn | ast.IsNot | ast.NotEq) else found

    def _operand(self, node: ast.expr, table: pd.DataFrame) -> pd.Series:
        if not isinstance(node, ast.Name):
            raise self._unreadable()
        return _column(node, table)

    def _compared(self, left: ast.expr, op: type, right: ast.expr, table: pd.DataFrame) -> Any:
        flipped = not isinstance(left, ast.Name)
        own, other = (right, left) if flipped else (left, right)
        column = self._operand(own, table)
        is_text = isinstance(column.dtype, pd.CategoricalDtype)
        if is_text and op not in (ast.Eq, ast.NotEq):
            raise InputError(f"data.where: '{column.name}' holds words. Use ==, != or in [...].")
        value = self._value(other, column, table)
        if is_text:
            column = column.map(fold_name, na_action="ignore")
        missing = column.isna() | pd.isna(value)
        found = COMPARISONS[op](*((value, column) if flipped else (column, value)))
        return found.astype("boolean").mask(missing)

    def _value(self, node: ast.expr, column: pd.Series, table: pd.DataFrame) -> Any:
        """What `column` is compared with, in its own terms."""
        is_text = isinstance(column.dtype, pd.CategoricalDtype)
        if isinstance(node, ast.Name) and not is_text and fold_name(node.id) in table:
            if (other := _column(node, table)).dtype.kind != column.dtype.kind:
                raise self._unreadable()
            return other
        try:
            value = node.id if isinstance(node, ast.Name) else ast.literal_eval(node)
            if column.dtype.kind == "M":
                return pd.Timestamp(str(value))
            if not is_text:
                return float(FLAGS.get(str(value).casefold(), value))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"data.where: '{column.name}' cannot be compared with {ast.unparse(node)}."
            ) from error
        known = [fold_name(category) for category in column.cat.categories]
        if (word := fold_name(value)) not in known:
            hint = suggest(str(value), column.cat.categories.astype("str"))
            raise InputError(f"data.where: '{column.name}' is never '{value}'. {hint}")
        return word


def _column(node: ast.Name, table: pd.DataFrame) -> pd.Series:
    if (name := fold_name(node.id)) not in table:
        raise InputError(
            f"data.where: nothing called '{node.id}' is known at admission. "
            f"{suggest(name, table.columns)}"
        )
    return table[name]
