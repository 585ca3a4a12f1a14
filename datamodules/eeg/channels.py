"""What a channel's label and unit say: its standard name, its scale, and whether it is EEG."""

import re
from collections import Counter
from collections.abc import Collection

from datamodules.core.names import fold_name

RENAMED = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
"""The 10-20 system's older names."""
VOLTS = re.compile(r"(.*?)_?v(o(l(ts?)?)?)?")
"""The header has room for eight letters, so `microvolts` arrives as `microvol`."""
PREFIXES = {"": 1e6, "m": 1e3, "milli": 1e3, "n": 1e-3, "nano": 1e-3}
PREFIXES |= dict.fromkeys(("u", "micro", "mikro", "mc", "?"), 1.0)
ELECTRODE = re.compile(
    r"(?<![A-Z\d$])(FP|AF[PF]?|FF?[CT]|F(CC|TT)?|C(C?P|PP|B)?|T(T?P|PP)?|P(P?O|OO)?|OI?|SP|[AIMN])"
    r"(Z|\d\d?(?!\d))"
)
"""A place in the 10-20, 10-10 or 10-5 system, or on an ear, a mastoid or the sphenoid."""
OTHER_SENSOR = re.compile(
    r"E[CK]G|EOG|EMG|LOC|ROC|RESP|SP?A?O2|PULSE|PHOTIC|VNS|TRIG|STIM|MK|IBI|BURSTS|SUPPR|^HR$"
    r"|EVENT|STATUS|MARK|ANNOT|SYNC|PLET|PPG|CO2|FLOW|SNOR|THOR|CHEST|ABD|CHIN|TEMP\d*$|GSR|EXG"
    r"|AUX|MISC|ACCEL|GYRO|^(POL)?(DC|BIO|ANA|ERG|STI|LEG|OSAT|X)[\d_-]*$|^(-.*)?$"
)
"""These are no EEG even if they are numbered as contacts are, or named after a place."""
CONTACTS = 4
"""So many channels that differ only in their number are a depth electrode, a grid or a cap."""


def channel_name(label: str) -> str:
    """`EEG T3-Ref`, `t7.` and `T7` are one channel."""
    plain = re.sub(r"^EEG[\s_:-]+|[\s.]", "", label.strip().upper()).replace("–", "-")
    return "-".join(RENAMED.get(part, part) for part in re.sub(r"-REF$", "", plain).split("-"))


def microvolts(unit: str) -> float | None:
    """In one `unit`, if it is a voltage. A blank one is µV, as EEG systems mean it."""
    plain = fold_name(unit.strip("\0 []()"))
    if not (match := VOLTS.fullmatch(plain or "uv")):
        return None
    # Of the prefixes only µ is not ASCII, and every encoding writes it differently.
    return PREFIXES.get(match[1]) if match[1].isascii() else 1.0


def eeg_among(labels: Collection[str]) -> list[str]:
    """Those of one recording's labels that are EEG.

    Where some are known electrodes, the rest are not. Where none is, only known sensors are not.
    """
    names = {label: channel_name(label) for label in labels}
    stems = {
        label: re.sub(r"\d+", "#", name)
        for label, name in names.items()
        if not OTHER_SENSOR.search(name)
    }
    contacts = Counter(stems.values())
    electrodes = [
        label
        for label, stem in stems.items()
        if ELECTRODE.search(label.upper()) or "EEG" in stem or contacts[stem] >= CONTACTS
    ]
    return electrodes or list(stems)
