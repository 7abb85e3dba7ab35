"""Jobs for worker processes, which must be able to import them."""

import logging
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from tadkit.errors import TadkitError


@dataclass(frozen=True)
class ToyJob:
    action: str
    log: Path

    def __call__(self, device):
        if self.action == "refuse":
            raise TadkitError("bad input")
        if self.action == "crash":
            raise RuntimeError("a fault\nwith details")
        if self.action == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        logging.getLogger("tadkit.toy").warning("a flaw")
        return os.getpid()
