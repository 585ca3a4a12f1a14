"""Settings -> the plain objects of the layers below."""

from datamodules.cohort import Cohort
from datamodules.icu.source import IcuSource
from datamodules.tables import Dialect
from wardlight.settings import IcuSettings


def source(data: IcuSettings) -> IcuSource:
    dialect = Dialect(data.encoding, data.decimal, tuple(data.missing))
    return IcuSource(data.horizon, data.icu_death_only, tuple(data.static), dialect)


def cohorts(data: IcuSettings) -> tuple[Cohort, Cohort | None]:
    """The cohort to train on, and the separate test cohort if there is one."""
    reader = source(data)
    if data.path is not None:
        cohort = reader.read(data.path, data.stays)
    elif data.url is not None:
        cohort = reader.downloaded(data.url)
    else:
        cohort = reader.simulated(data.simulated_stays)
    if data.test_path is None:
        return cohort, None
    return cohort, reader.read(data.test_path, data.test_stays)
