import os
import signal
import time

from studies.patient_job import PatientJob

from tadkit.studies.workers import _Worker


def test_a_worker_saves_where_a_signal_from_outside_would_kill_it(tmp_path, monkeypatch):
    """That is so on Windows."""
    kill = os.kill
    monkeypatch.setattr(os, "kill", lambda pid, _: kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM)))
    worker = _Worker("cpu", 1)
    try:
        worker.send(PatientJob(tmp_path / "log"))
        while worker.process.is_alive() and not (tmp_path / "started").exists():
            time.sleep(0.01)
        worker.stop()
        worker.process.join(60)
        assert (tmp_path / "saved").exists() and not worker.process.is_alive()
    finally:
        worker.process.kill()
