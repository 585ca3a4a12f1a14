"""Names as people type them."""

import re
import unicodedata


def fold_name(name: object) -> str:
    """A name without the differences of case, spacing and Unicode form that typists make."""
    plain = unicodedata.normalize("NFKC", str(name)).strip().casefold()
    return re.sub(r"[\s_]+", "_", plain).removesuffix(".")


def words(name: str) -> list[str]:
    """`N_Days`, `lengthOfStay` and `CaseID` as their lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
