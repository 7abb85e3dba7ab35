import os
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # test models are tiny, and workers share the cores
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"  # the Hub's client overflows on the huge value that package proxies advise

import pytest
from hypothesis import settings

from tadkit.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference outputs and real data, beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the reference data in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _cache_outside_the_home_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TADKIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TADKIT_CACHE_GB", raising=False)
        yield


@pytest.fixture
def cli(capsys):
    """Runs a tadkit command in this process; gives its exit status, standard output and standard error."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")
