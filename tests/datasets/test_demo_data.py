from pathlib import Path

from tadkit.engine import scoring as validation
from tadkit.engine.training import trainer


def test_the_demo_writes_the_files_that_are_missing_and_no_others(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(trainer, "train", lambda *args, **options: None)
    monkeypatch.setattr(validation, "evaluate_run", lambda *args: None)
    assert cli("demo")[0] == 0
    files = {path: path.read_bytes() for path in sorted(Path("data/synthetic").rglob("*.*"))}
    annotations, *features = files
    files[annotations] += b" "
    annotations.write_bytes(files[annotations])
    for path in features[40:]:
        path.unlink()
    assert cli("demo")[0] == 0
    assert len(features) == 64 and {path: path.read_bytes() for path in files} == files
