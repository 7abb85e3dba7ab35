"""Checks for the doctor's process, which must be able to import them."""

import os
import time
from pathlib import Path


def dies(_):
    os._exit(3)


def hangs(_):
    time.sleep(600)


def names_a_file(_):
    print(Path.home())
    raise OSError(f"cannot open {Path.home() / 'secret project' / 'kernel.so'}")


def passes(_):
    return "all is well"
