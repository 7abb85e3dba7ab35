"""Workbooks, tables of frames, and the options that tables take."""

import datetime
import os
import random
import zipfile

import openpyxl
import pytest
import xlwt
from annotation_samples import SAMPLES, as_lists

from tadkit.datasets import read_annotations
from tadkit.errors import TadkitError
from tadkit.formats.annotations import collect_annotations

HEADER = ["video", "start", "end", "label"]
ROWS = [["My study"], [], HEADER, [7, 1.234, datetime.time(0, 1, 2, 500_000), "=x"]]
EXPECTED = {"7": [(1.234, 62.5, "=x")]}


def write_xlsx(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in (sheets or {"a": ROWS}).items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in sheet["D"]:
            cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type
    book.save(path)
    return book


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("a")
    for n, row in enumerate(ROWS):
        for column, value in enumerate(row):
            if isinstance(value, datetime.time):
                sheet.write(n, column, 62.5 / 86400, xlwt.easyxf(num_format_str="mm:ss.0"))
            else:
                sheet.write(n, column, value)
    book.save(path)


def write_ods(path, repeats=1):
    wide = f' table:number-columns-repeated="{repeats}"'

    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        if isinstance(value, datetime.time):
            return '<table:table-cell office:value-type="time" office:time-value="PT00H01M02.5S"/>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"{wide}/>'

    opening = f'<table:table-row table:number-rows-repeated="{repeats}">'
    rows = "".join(f"{opening}{''.join(map(cell, row))}</table:table-row>" for row in ROWS if row)
    body = f'<office:body><office:spreadsheet><table:table table:name="a">{rows}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:document-content>{body}</office:body></office:document-content>")


WRITERS = {"a.xlsx": write_xlsx, "a.xls": write_xls, "a.ods": write_ods}


@pytest.mark.parametrize("name", WRITERS)
def test_workbooks_with_time_cells(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert as_lists(read_annotations(tmp_path / name)) == as_lists(read_annotations(tmp_path)) == EXPECTED


def test_sheets_long_times_and_merged_cells(tmp_path):
    day = datetime.timedelta(hours=25)
    sheets = {
        "notes": [["Hi"]],
        "Ann": [HEADER, ["a", 1, 2, "x"], [None, day, 90001, "x"]],
        "Bo": [HEADER, ["a", 1.5, 3, "x"]],
    }
    book = write_xlsx(path := tmp_path / "a.xlsx", **sheets)
    book["Ann"].merge_cells("A2:A3")
    book.save(path)
    with pytest.raises(TadkitError, match=r"labelled twice: .*\[Ann\] and .*\[Bo\]"):
        read_annotations(path)
    assert as_lists(read_annotations(path, coder="Ann")) == {"a": [(1, 2, "x"), (90000, 90001, "x")]}
    book["Ann"].sheet_state = "hidden"
    book.save(path)
    assert as_lists(read_annotations(path)) == {"a": [(1.5, 3, "x")]}


def test_small_workbooks_that_claim_much_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tadkit.formats.workbooks.MAX_MEMORY", 2**28)  # so that it is reached sooner
    book = write_xlsx(tmp_path / "sparse.xlsx")
    book["a"]["XFD1048576"] = 1
    book.save(tmp_path / "sparse.xlsx")
    write_ods(tmp_path / "repeated.ods", repeats=10_000)
    write_xlsx(tmp_path / "bomb.xlsx")
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "a") as archive:
        archive.writestr("xl/big.xml", "x")
        archive.getinfo("xl/big.xml").file_size = 2**30
    for name in ("sparse.xlsx", "repeated.ods", "bomb.xlsx"):
        with pytest.raises(TadkitError, match=f"{name}.*(limit|workbook)"):
            read_annotations(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
def test_mutated_workbooks(tmp_path, name):
    """Archives are damaged inside, where a checksum does not catch it."""
    WRITERS[name](path := tmp_path / name)
    members, rng, refused = {"": path.read_bytes()}, random.Random(name), 0
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
    target = next(member for member in members if member in ("", "content.xml") or "sheet2" in member)
    for _ in range(int(os.environ.get("FUZZ_RUNS", 8))):
        data = bytearray(members[target])
        n = rng.randrange(len(data))
        data[n : n + rng.choice([0, 1, 9])] = rng.choice([rng.randbytes(1), b"9" * 9, b"<", b"\xff" * 4])
        if target:
            with zipfile.ZipFile(path, "w") as archive:
                for member, content in (members | {target: bytes(data)}).items():
                    archive.writestr(member, content)
        else:
            path.write_bytes(data)
        try:
            assert len(read_annotations(path).videos) == 1
        except TadkitError as error:
            assert str(error).startswith(str(path))
            refused += 1
    assert refused


def test_tables_of_frames(read):
    assert read("a.tsv", "time\tx\ty\n0\t0\t0\n0,5\t1\t0\n1\t1\t2\n") == {"a": [(0.5, 1.5, "x"), (1, 1.5, "y")]}
    assert read("a.csv", "Frame,x\n1,TRUE\n2,FALSE\n", label_fps=4) == {"a": [(0, 0.25, "x")]}
    assert read("a.csv", "x\n0\n1\n-1\n-1\n1\n", label_fps=1) == {"a": [(1, 2, "x"), (4, 5, "x")]}
    assert read.annotations.videos["a"].labelled.tolist() == [[0, 2], [4, 5]]
    mixed = "speed,x\n0.3,0\n0.7,1\n"
    assert read("a.csv", mixed, format="frames", label_column="x", label_fps=1) == {"a": [(1, 2, "x")]}
    for text, message in (("x,y\n0,1\n", "--label-fps"), ("time,x\n1,0\n0,1\n", "line 3: its time")):
        with pytest.raises(TadkitError, match=message):
            read("a.csv", text)


def test_a_format_can_be_named(read):
    table = SAMPLES["csv"][0]["a.csv"]
    assert read("a.csv", table, format="Table") == read("a.csv", table)
    for name, message in (("boris", "not in the layout 'boris'"), ("tabel", "Did you mean 'table'")):
        with pytest.raises(TadkitError, match=message):
            read("a.csv", table, format=name)


@pytest.mark.parametrize("layout", [name for name in SAMPLES if name not in ("epic", "thumos")])
def test_ambiguous_is_never_a_class(tmp_path, layout):
    files, options = SAMPLES[layout]
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.replace("rear", "Ambiguous").encode())
    assert read_annotations(tmp_path, **options).classes == ("groom",)


def test_epic_classes_without_their_list_are_named_by_number(read):
    table = SAMPLES["epic"][0]["EPIC_100_train.csv"]
    assert read("a.csv", table, label_column="verb")["dog"] == [(0, 2.5, "verb 0")]


@pytest.mark.parametrize(
    "table",
    [
        ",video,frame,x\n0,a,0,0\n1,a,1,1\n2,b,0,1\n3,b,1,0\n",
        ",video,x\n0,a,0\n1,a,1\n2,b,1\n3,b,0\n",
        ",video,x\n0,a,0\n1,a,1\n0,b,1\n1,b,0\n",
    ],
)
def test_the_index_of_pandas_does_not_shift_later_videos(read, table):
    assert read("a.csv", table, label_fps=1) == {"a": [(1, 2, "x")], "b": [(0, 1, "x")]}


def test_a_table_copied_from_markdown_has_no_further_video(read):
    assert read("a.csv", "```csv\nvideo,start,end,label\na,1,2,x\n```\n") == {"a": [(1, 2, "x")]}


def test_slips_in_names_are_mended_or_named(read, caplog):
    table = "video,start,end,label\na.mp4,1,2,x\na.mp4.,3,4,x\na.,5,6,x.\n\uff41.\uff4d\uff50\uff14,7,8,x\n"
    assert read("a.csv", table)["a"] == [(1, 2, "x"), (3, 4, "x")]
    assert "two videos: 'a' and 'a.', 'a' and '\uff41'" in caplog.text and "two classes: 'x' and 'x.'" in caplog.text
    collector = collect_annotations([read.annotations.path])
    collector.respell(["a"])
    assert [len(video.segments) for video in collector.finish().videos.values()] == [4]


def test_a_model_keeps_its_class_called_ambiguous(read):
    items = [{"label": "ambiguous", "label_id": 0, "segment": [1, 2]}]
    expected = {"a": [(1, 2, "ambiguous")]}
    assert read("a.json", {"database": {"a": {"annotations": items}}}) == expected
    items[0]["label"] = "Ambiguous"
    assert read("a.json", {"format_version": 1, "database": {"a": {"annotations": items}}})["a"]
    assert read("a.csv", "video,start,end,label\na,1,2,ambiguous\n", classes=["ambiguous"]) == expected


@pytest.mark.parametrize("table", ["time,label\n0,0\n1,1\n2,2\n", "time,x,rat\n0,0,2\n1,1,2\n", "frame,x\n0,0\n1,2\n"])
def test_numbers_of_classes_are_not_taken_for_flags(read, table):
    with pytest.raises(TadkitError, match="is 2, not 0 or 1"):
        read("a.csv", table, format="frames", label_fps=1)


@pytest.mark.parametrize(("first", "labelled"), [("0", [[0, 2]]), ("", [[0, float("inf")]])])
def test_empty_cells_among_zeros_are_not_labelled(read, first, labelled):
    assert read("a.csv", f"frame,x\n0,{first}\n1,1\n2,\n3,\n", label_fps=1) == {"a": [(1, 2, "x")]}
    assert read.annotations.videos["a"].labelled.tolist() == labelled
