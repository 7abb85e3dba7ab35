"""What other systems need, as far as Linux can show it."""

import gc
import os
from pathlib import Path

import pytest
import torch

from tadkit.config import load_config
from tadkit.engine import precision, runtime
from tadkit.engine.processes import backend_for
from tadkit.engine.training.listeners import Listener
from tadkit.engine.training.trainer import train
from tadkit.errors import TadkitError
from tadkit.ops import devices


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs Linux's list of mapped files")
@pytest.mark.parametrize("how", ["resume", "fine-tune"])
def test_no_checkpoint_stays_mapped_while_training(config, request, how):
    """Windows cannot delete or replace a file that is mapped."""
    settings = {"dataset.standardise": True, "opt.early_stop_epochs": 1}
    run, mapped = train(load_config(config, settings), output="first"), []

    class Watcher(Listener):
        def on_start(self, start):
            mapped.append([line for line in Path("/proc/self/maps").read_text().splitlines() if str(run) in line])

    settings["opt.early_stop_epochs"] = 2
    gc.disable()
    request.addfinalizer(gc.enable)
    if how == "resume":
        train(load_config(config, settings), resume=run, listeners=[Watcher()])
    else:
        train(load_config(config, settings | {"train_cfg.init_from": str(run)}), output="next", listeners=[Watcher()])
    assert mapped == [[]]


def test_gpus_talk_through_gloo_where_there_is_no_nccl(monkeypatch):
    for available, backend in ((True, "nccl"), (False, "gloo")):
        monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda available=available: available)
        assert backend_for(torch.device("cuda:0")) == backend


def test_a_config_that_states_a_gpu_which_torch_cannot_use_gets_the_cpu_and_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices, "why_gpu_is_idle", lambda: "of a planted cause")
    assert runtime.available_devices(load_config("demo", {"devices": [0, 1]})) == [torch.device("cpu")]
    assert caplog.messages == ["Using the CPU, because of a planted cause"]


def test_mps_stands_alone_and_never_falls_back(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert runtime.own_device(load_config("demo", {"devices": "mps"})) == torch.device("mps")
    with pytest.raises(TadkitError, match="one kind"):
        runtime.own_device(load_config("demo", {"devices": ["mps", "cpu"]}))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(TadkitError, match="Apple silicon"):
        runtime.own_device(load_config("demo", {"devices": "mps"}))


@pytest.mark.parametrize("kind", ["AdamW", "SGD"])
def test_training_on_mps_is_refused_where_it_would_fail_or_go_wrong(monkeypatch, kind):
    cpu, cfg = torch.device("cpu"), load_config("demo", {"opt.type": kind, "train_cfg.bma.enabled": False})
    with pytest.raises(TadkitError, match="float64"):
        precision.check_mps_can_train(load_config("demo", {"train_cfg.bma.enabled": True}), cpu)
    precision.check_mps_can_train(cfg, cpu)
    name = f"_fused_{kind.lower()}_"
    fused = getattr(torch, name)
    ignored = {"grad_scale": None, "found_inf": None}
    monkeypatch.setattr(torch, name, lambda *args, **options: fused(*args, **options | ignored))
    with pytest.raises(TadkitError, match="cannot clip"):
        precision.check_mps_can_train(cfg, cpu)
