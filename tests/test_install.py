"""An installed tadkit runs its demo outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_demo_runs_from_an_install(tmp_path, route):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    for name in ("libs", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if route == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
        (package,) = tmp_path.glob("tadkit-*-py3-none-any.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=test"]):
            subprocess.run([*git, *words], check=True)
        package = f"git+{source.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", site, package], check=True)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if path.suffix != ".pyc"}

    assert files(site / "tadkit") == files(source / "libs") | {"configs" / path for path in files(source / "configs")}
    work.mkdir()
    code = "import sys, tadkit.cli; print(tadkit.__file__); sys.exit(tadkit.cli.main(['demo']))"
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=work, env=environment, text=True)
    assert printed.startswith(str(site)) and "synthetic" in printed
    assert float(re.search(r"Average mAP: ([\d.]+)", printed)[1]) > 85
