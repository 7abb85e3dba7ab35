import csv

import pytest
import yaml
from tiny import tiny_config, write_tiny_data

from tadkit.errors import TadkitError
from tadkit.studies import running
from tadkit.studies.workers import Outcome


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with tiny data and `toy.yaml`, a config that trains on it for two steps."""
    monkeypatch.chdir(tmp_path)
    write_tiny_data(tmp_path)
    cfg = tiny_config("LocPointTransformer", tmp_path, {"opt.epochs": 1, "opt.warmup_epochs": 0})
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump(cfg.model_dump(mode="json")))
    return tmp_path


@pytest.fixture
def write_study(folder):
    def write(name="study", **content):
        base = {"seeds": [1]} | ({} if "datasets" in content else {"config": "toy.yaml"})
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(base | content, sort_keys=False))
        return folder / f"{name}.yaml"

    return write


@pytest.fixture
def read_csv(folder):
    def read(name):
        with (folder / "out" / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture
def jobs_done(monkeypatch):
    """Does a study's jobs in this process, which spares importing torch again, and lists them."""
    done = []

    def run(self, jobs):
        for job in jobs:
            done.append(job)
            try:
                yield job, Outcome(job("cpu"))
            except TadkitError as error:
                yield job, Outcome(error=str(error))

    monkeypatch.setattr(running.Workers, "run", run)
    return done
