from pathlib import Path
from unittest import mock

import pytest

from tests.e2e.miniature import ARCHS
from vitlab.benchmarks.sheets import add_to_sheet, read_sheet
from vitlab.errors import VitlabError

FIRST, SECOND = (arch.text for arch in ARCHS[:2])
SAVED = {
    "plain": f"arch,accuracy\n{FIRST},75.5\n{SECOND},\n".encode(),
    "no last line end": f"arch,accuracy\n{FIRST},75.5\n{SECOND},".encode(),
    "excel": f"Née;Arch;Accuracy\r\né;{FIRST};75,5\r\n;{SECOND};\r\n".encode("cp1252"),
    "marked": f"arch,accuracy\r\n{FIRST},75.5%\r\n{SECOND},NaN\r\n".encode("utf-8-sig"),
    "unicode text": f"arch\taccuracy\r\n{FIRST}\t75.5\r\n{SECOND}\t\r\n".encode("utf-16"),
    "big-endian": f"\ufeffarch\taccuracy\r{FIRST}\t75.5\r{SECOND}\t\r".encode("utf-16-be"),
    "titled": f'My runs\n\n"accuracy","arch"\n75.5,"{FIRST}"\n,"{SECOND}"\n\n\n'.encode(),
    "markdown": f"| arch | accuracy |\n|---|---|\n| {FIRST} | 75.5 |\n| {SECOND} | |\n".encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_lines_are_added_in_the_sheets_own_form(tmp_path, form):
    (path := tmp_path / "sheet.csv").write_bytes(SAVED[form])
    add_to_sheet(path, ARCHS[2:4])
    table = read_sheet(path)
    assert path.read_bytes().startswith(SAVED[form])
    assert (table.archs, table.accuracies, table.unmeasured) == ((ARCHS[0],), (75.5,), tuple(ARCHS[1:4]))


@pytest.mark.parametrize("start", [None, "arch,accuracy\n"])
def test_a_new_sheet(tmp_path, start):
    path = tmp_path / "sheet.csv"
    if start:
        path.write_text(start)
    assert read_sheet(path).unmeasured == ()
    add_to_sheet(path, ARCHS[:2])
    assert (read_sheet(path).archs, read_sheet(path).unmeasured) == ((), tuple(ARCHS[:2]))


def test_a_short_write_leaves_the_sheet_as_it_was(tmp_path):
    (path := tmp_path / "sheet.csv").write_bytes(SAVED["plain"])
    real_open = Path.open

    def cramped(self, mode="r", *arguments, **options):
        file = real_open(self, mode, *arguments, **options)
        if mode == "ab":
            write = file.write
            file.write = lambda content: write(content[:9])
        return file

    with mock.patch.object(Path, "open", cramped), pytest.raises(VitlabError, match="disk is full"):
        add_to_sheet(path, ARCHS[2:4])
    assert path.read_bytes() == SAVED["plain"]


def test_a_file_without_an_arch_column_is_refused(tmp_path):
    (path := tmp_path / "sheet.csv").write_text(
        "embed_dim,depth,num_heads,mlp_ratio,accuracy\n192,12,3,4,75\n"
    )
    with pytest.raises(VitlabError, match="column arch"):
        read_sheet(path)


@pytest.mark.parametrize("header", ["arch", "arch,top1"])
def test_a_header_without_the_target_is_refused_before_any_line_is_added(tmp_path, header):
    (path := tmp_path / "sheet.csv").write_text(header)
    with pytest.raises(VitlabError, match="column accuracy is missing"):
        read_sheet(path)


@pytest.mark.parametrize(
    ("row", "cause"),
    [(f"{SECOND},1.2", "fewer cells"), (f"{SECOND},0.74,1.2", "accuracy looks like a fraction")],
)
def test_a_doubtful_row_is_refused(tmp_path, row, cause):
    (path := tmp_path / "sheet.csv").write_text(f"arch,accuracy,loss\n{FIRST},75.5,1.1\n{row}\n")
    with pytest.raises(VitlabError, match=f"line 3: {cause}"):
        read_sheet(path)
