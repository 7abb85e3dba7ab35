"""A job for a worker process, which must be able to import it."""

import time
from dataclasses import dataclass
from pathlib import Path

from tadkit.engine.processes import caught_signals


@dataclass(frozen=True)
class PatientJob:
    """As training does, it works until it is told to stop, and then saves."""

    log: Path

    def __call__(self, device):
        with caught_signals() as signals:
            self.log.with_name("started").touch()
            while not signals:
                time.sleep(0.01)
            self.log.with_name("saved").touch()
