"""Every case of ../shared/cases that concerns annotations."""

import json
import re
import shlex
from pathlib import Path

import pytest
from annotation_samples import as_lists

from tadkit.datasets import read_annotations
from tadkit.errors import TadkitError

_FILES = sorted(Path(__file__).resolve().parents[3].glob("shared/cases/*/expected.json"))
NAMES = [file.parent.name for file in _FILES if "config" not in json.loads(file.read_text())]


@pytest.mark.parametrize("name", NAMES or ["no cases were found"])
def test_case(shared, name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "cases" / name)
    case = json.loads(Path("expected.json").read_text())
    if "command" in case:
        status, out, err = cli(*(tmp_path if word == "OUT" else word for word in shlex.split(case["command"])[1:]))
        if "refusal_names" in case:
            assert status != 0 and case["refusal_names"] in err.splitlines()[-1]
        else:
            assert float(re.search(r"Average mAP: (\S+)", out)[1]) == 100 * case["average_mAP"]
    elif "refusal_names" in case:
        with pytest.raises(TadkitError) as caught:
            read_annotations(case["read"], **case["options"])
        assert case["refusal_names"] in str(caught.value)
    elif "rows" in case:
        videos = as_lists(read_annotations(case["read"], **case["options"]))
        rows = [[video, *segment] for video, segments in videos.items() for segment in segments]
        assert sorted(rows) == sorted(case["rows"])
    else:
        assert name == "epic-class-names-vary"
        first, second = (read_annotations(file, **case["options"]).classes for file in Path().glob("*.csv"))
        assert first == second and len(first) == 2
