"""Names as people type them."""

import re
import unicodedata
from functools import lru_cache


def fold_name(name: object) -> str:
    """A name without the differences of case, spacing and Unicode form that typists make."""
    return _folded(str(name))


@lru_cache(maxsize=1 << 14)
def _folded(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name).strip().casefold()
    return re.sub(r"[\s_]+", "_", plain).removesuffix(".")


def words(name: str) -> list[str]:
    """`N_Days`, `lengthOfStay` and `CaseID` as their lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
