"""What the two sides' measuring scripts share. Each runs one task in a fresh process and prints its result as JSON."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any


def seconds(work: Callable[[], object]) -> float:
    torch = sys.modules.get("torch")
    wait = torch.cuda.synchronize if torch and torch.cuda.is_initialized() else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def serve(*tasks: Callable[..., Any]) -> None:
    task = next(task for task in tasks if task.__name__ == sys.argv[1])
    print("\n" + json.dumps(task(**json.loads(sys.argv[2]))))
