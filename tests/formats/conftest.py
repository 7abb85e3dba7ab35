import json
import logging

import pytest
from annotation_samples import as_lists

from tadkit.datasets import read_annotations


@pytest.fixture
def read(tmp_path, caplog, monkeypatch):
    """Writes text, or anything else as JSON, and gives the segments that are read from it."""
    monkeypatch.setattr(logging.getLogger("tadkit"), "propagate", True)
    caplog.set_level(logging.INFO, "tadkit")

    def run(name, content, **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        run.annotations = read_annotations(tmp_path / name, **options)
        return as_lists(run.annotations)

    return run
