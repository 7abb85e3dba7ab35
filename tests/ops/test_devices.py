"""Machines that the tests do not run on, described to torch and by a stand-in for nvidia-smi."""

import subprocess

import pytest
import torch

from tadkit.errors import TadkitError
from tadkit.ops import devices
from tadkit.ops.devices import choose_device

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def machine(monkeypatch):
    def forget():
        devices.nvidia_cards.cache_clear()
        devices._warn_once.cache_clear()

    def describe(smi=None, cuda="13.0", cards=(), kernels=CUDA_13):
        def run(command, **_):
            if smi is None:
                raise FileNotFoundError(command[0])
            return subprocess.CompletedProcess(command, 0, smi + "\n")

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(subprocess, "run", run)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: kernels)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: cards[device.index])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Some Card")
        forget()

    yield describe
    forget()


@pytest.mark.parametrize("smi", [None, "No devices were found"])
def test_a_machine_without_a_gpu_uses_the_cpu_in_silence(machine, caplog, smi):
    machine(smi)
    assert choose_device(None) == torch.device("cpu") and not caplog.records
    with pytest.raises(TadkitError, match="no such GPU"):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("description", "cause", "remedy"),
    [
        ({"smi": "RTX 3090, 8.6, 581.15", "cuda": None}, "without CUDA", "whl/cu130"),
        ({"smi": "GTX 1080, 6.1, 581.15", "cuda": None}, "without CUDA", "whl/cu126"),
        ({"smi": "RTX 3090, 8.6, 535.104.05"}, "too old", "whl/cu126"),
        ({"smi": "RTX 5090, 12.0, 570.86"}, "too old", "Update the driver"),
        ({"smi": "RTX 3090, 8.6, 581.15"}, "cannot start CUDA", "restart"),
        ({"cards": [(7, 0)]}, "no kernels for the Some Card (sm_70)", "whl/cu126"),
        ({"cards": [(12, 0)], "kernels": ["sm_86", "sm_90"]}, "no kernels", "whl/cu130"),
    ],
)
def test_an_idle_gpu_is_a_warning_by_default_and_an_error_by_name(machine, caplog, description, cause, remedy):
    machine(**description)
    assert choose_device(None) == choose_device(None) == torch.device("cpu")
    (warning,) = caplog.messages
    with pytest.raises(TadkitError) as error:
        choose_device("cuda:0")
    for message in (warning, str(error.value)):
        assert cause in message and remedy in message


def test_gpus_that_are_hidden_on_purpose_get_no_warning(machine, caplog, monkeypatch):
    machine("RTX 3090, 8.6, 581.15")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device(None) == torch.device("cpu") and not caplog.records


@pytest.mark.parametrize(
    ("card", "kernels"), [((8, 6), CUDA_13), ((8, 9), CUDA_13), ((12, 0), ["compute_90"]), ((9, 4), ["gfx942"])]
)
def test_the_first_card_with_kernels_is_the_default(machine, card, kernels):
    machine(cards=[card], kernels=kernels)
    assert choose_device(None) == choose_device("cuda") == torch.device("cuda:0")
    machine(cards=[(6, 1), (8, 6)])
    assert choose_device(None) == torch.device("cuda:1")


def test_mps_is_used_only_by_name(machine, caplog, monkeypatch):
    machine()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(TadkitError, match="Apple silicon"):
        choose_device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device(None) == torch.device("cpu")
    assert choose_device("mps") == torch.device("mps") and "never been run" in caplog.text


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:01", "cuda:-1", "CPU", ""])
def test_unknown_names(name):
    with pytest.raises(TadkitError, match="unknown device"):
        choose_device(name)
