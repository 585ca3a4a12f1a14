import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from datamodules.core.errors import InputError
from datamodules.icu.source import IcuSource
from datamodules.io.cache import cache_folder
from tests.helpers import column, write_physionet2012

RECORD = """Time,Parameter,Value
00:00,RecordID,100000
00:00,Age,54
00:00,Gender,0
00:00,Height,-1
00:00,Weight,80
00:07,MAP,60
00:37,NIMAP,80
01:00,Temp,-17.8
02:10,,3
48:00,HR,73
"""


@pytest.fixture
def folder(tmp_path):
    return write_physionet2012(tmp_path / "data")


def test_a_record_is_read_as_documented(folder):
    (folder / "set-a/100000.txt").write_bytes(("\ufeff" + RECORD).replace("\n", "\r\n").encode())
    (folder / "set-a/100001.txt").write_text("Time,Parameter,Value\n00:00,RecordID,100001\n")
    cohort = IcuSource().read(folder)
    assert (cohort.lengths == 48).all()
    assert (column(cohort, "map")[0], column(cohort, "heart_rate")[47]) == (70, 73)
    assert np.isnan(cohort.series[48:96]).all()
    static = {
        f.name: f.show(v) for f, v in zip(cohort.layout.static, cohort.static[0], strict=True)
    }
    assert static == {
        "age": "54 years",
        "height": "not recorded",
        "icu_type": "not recorded",
        "sex": "female",
    }
    assert cohort.outcomes().tolist() == [int(number % 3 == 0) for number in range(20)]
    assert cohort.concepts_exact[:48].tolist() == [True] * 24 + [False] * 24
    assert sum(n for cause, n in cohort.exclusions.items() if "descriptors" not in cause) == 2


def test_packed_unpacked_or_both_are_the_same(folder, tmp_path):
    packed = write_physionet2012(tmp_path / "packed", packed=True)
    both = shutil.copytree(packed, shutil.copytree(folder, tmp_path / "both"), dirs_exist_ok=True)
    paths = (folder, packed, both, folder / "set-a", packed / "set-a.tar.gz")
    assert len({IcuSource().read(path).digest() for path in paths}) == 1


def test_the_cache_is_keyed_by_files_and_settings(folder):
    def prepared(**settings):
        before = set(cache_folder("cohorts").glob("*/cohort.json"))
        IcuSource(**settings).read(folder)
        return set(cache_folder("cohorts").glob("*/cohort.json")) - before

    (folder / "set-a/100000.txt").write_text(RECORD.replace("73", "74"))
    (entry,) = prepared()
    assert not prepared()
    assert prepared(horizon=12)
    (entry.parent / "series.npy").write_bytes(b"damaged")
    assert column(IcuSource().read(folder), "heart_rate")[47] == 74
    (folder / "set-a/100000.txt").write_text(RECORD.replace("73", "75"))
    assert column(IcuSource().read(folder), "heart_rate")[47] == 75
    assert cache_folder("cohorts").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "line", ["4h,HR,70", "49:00,HR,70", "04:00,HR,high", "04:00,HR,7,5", '04:00,"H\nR",7']
)
def test_a_bad_line_is_named(folder, line):
    (folder / "set-a/100003.txt").write_text(RECORD + line)
    with pytest.raises(InputError, match=r"100003\.txt, line 12"):
        IcuSource().read(folder)


def test_outcomes_are_needed_for_training_only(folder):
    (folder / "Outcomes-a.txt").unlink()
    assert len(IcuSource().read(folder, labelled=False)) == 20
    with pytest.raises(InputError, match="in no Outcomes file"):
        IcuSource().read(folder)


def test_a_cut_off_archive_is_named(tmp_path):
    archive = write_physionet2012(tmp_path, packed=True) / "set-a.tar.gz"
    archive.write_bytes(archive.read_bytes()[:-900])
    with pytest.raises(InputError, match=r"set-a\.tar\.gz is damaged"):
        IcuSource().read(tmp_path)


def test_it_downloads_once(tmp_path):
    for number, name in enumerate("abc"):
        write_physionet2012(tmp_path, name, 5, packed=True, first_id=100000 + 10 * number)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        try:
            assert len(IcuSource().downloaded(url)) == 15
            with pytest.raises(InputError, match=r"Could not download.*data\.path"):
                IcuSource().downloaded(url + "elsewhere/")
        finally:
            server.shutdown()
    assert len(IcuSource().downloaded(url)) == 15
