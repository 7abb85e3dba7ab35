"""tadkit replaces only what it wrote and nobody has edited, and leaves no temporary files."""

import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tadkit.errors import TadkitError
from tadkit.files import check_writable
from tadkit.ownership import RECORD, check_replaceable, output_path, write_output, write_outputs


def test_random_writes_and_edits_follow_the_rule(tmp_path):
    generator, authors, texts = random.Random(0), {}, {}
    for n in range(200):
        path = tmp_path / generator.choice(["a.csv", "b.csv", "é ü.json"])
        action = generator.choice(["write", "write", "edit", "delete"])
        if action == "delete":
            path.unlink(missing_ok=True)
            authors[path] = None
        elif action == "edit":
            authors[path], texts[path] = "user", f"mine {n}"
            path.write_text(texts[path])
        elif authors.get(path) == "user":
            with pytest.raises(TadkitError, match="Move it away"):
                write_output(path, f"new {n}")
            assert path.read_text() == texts[path]
        else:
            write_output(path, f"new {n}")
            authors[path] = "tadkit"
            assert path.read_text() == f"new {n}"
    assert not list(tmp_path.glob(".partial-*"))


def test_the_record_moves_with_the_folder_and_ignores_case(tmp_path):
    write_output(tmp_path / "old/Events.csv", "one")
    folder = (tmp_path / "old").rename(tmp_path / "new")
    path = (folder / "Events.csv").rename(folder / "events.csv")
    write_output(path, "two")
    assert path.read_text() == "two"


def test_an_empty_or_equal_file_is_no_loss(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "equal").write_text("same")
    for text in ("same", "other"):
        write_outputs({tmp_path / "empty": text, tmp_path / "equal": text})
    assert (tmp_path / "empty").read_text() == (tmp_path / "equal").read_text() == "other"


def test_nothing_is_written_unless_all_outputs_pass(tmp_path):
    (tmp_path / "b").write_text("mine")
    (tmp_path / "c").mkdir()
    with pytest.raises(TadkitError, match=r"b: it exists.*in the way: c"):
        write_outputs({tmp_path / name: "new" for name in "abc"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "c"]


def test_an_edit_during_the_work_is_kept(tmp_path):
    write_output(tmp_path / "a", "one")
    with pytest.raises(TadkitError, match="has changed"), output_path(tmp_path / "a") as partial:
        partial.write_text("two")
        (tmp_path / "a").write_text("mine")
    assert (tmp_path / "a").read_text() == "mine"


def test_a_link_is_followed_and_stays(tmp_path):
    link, target = tmp_path / "link.csv", tmp_path / "elsewhere/file"
    link.symlink_to(target)
    for text in ("one", "two"):
        write_output(link, text)
    assert link.is_symlink() and target.read_text() == "two"
    target.write_text("mine")
    with pytest.raises(TadkitError, match="has changed"):
        check_replaceable(link)


@pytest.mark.parametrize("damage", [b"", b"\xff\x00{", b'{"format_version": 1, "na'])
def test_a_damaged_record_refuses_and_then_recovers(tmp_path, damage):
    write_output(tmp_path / "a", "one")
    (tmp_path / RECORD).write_bytes(damage)
    with pytest.raises(TadkitError, match="no record"):
        write_output(tmp_path / "a", "two")
    for text in ("one", "two"):
        write_output(tmp_path / "b", text)
    assert (tmp_path / "b").read_text() == "two"


def test_parallel_writers_lose_no_line(tmp_path):
    paths = [tmp_path / f"{n}.csv" for n in range(40)]
    for text in ("one", "two"):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(write_output, paths, [text] * len(paths)))
    assert {path.read_text() for path in paths} == {"two"}


def test_a_stop_between_record_and_file_does_no_harm(tmp_path, monkeypatch):
    write_output(tmp_path / "a", "one")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", lambda *_: sys.exit())
        write_output(tmp_path / "a", "two")
    write_output(tmp_path / "a", "three")
    assert (tmp_path / "a").read_text() == "three"


@contextmanager
def writing_process(path):
    code = (
        "import pathlib, select, sys; from tadkit.ownership import output_path\n"
        "with output_path(pathlib.Path(sys.argv[1])) as partial:\n"
        "    partial.write_text('slow'); print(flush=True)\n"
        # Python would not see a signal that came just before an endless read.
        "    while not select.select([sys.stdin], [], [], 0.05)[0]: pass"
    )
    with subprocess.Popen([sys.executable, "-c", code, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert list(path.parent.glob(".partial-*.csv"))
        yield process


def test_sigterm_leaves_nothing(tmp_path):
    with writing_process(tmp_path / "a.csv") as process:
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_only_a_dead_writers_files_are_removed(tmp_path):
    (tmp_path / ".partial-20240101.txt").write_text("mine")
    with writing_process(tmp_path / "dead.csv") as process:
        process.kill()
    with writing_process(tmp_path / "live.csv"):
        check_writable(tmp_path)
        assert len(list(tmp_path.glob(".partial-*.csv"))) == 1
    assert {path.name for path in tmp_path.iterdir()} == {".partial-20240101.txt", RECORD, "live.csv"}
