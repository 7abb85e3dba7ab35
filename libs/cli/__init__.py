"""The `tadkit` command.

Each public module here is one verb, with a docstring for `--help`, `add_arguments(parser)` and `run(args)`. A verb
imports what it needs inside `run`, so that help and config errors appear before torch has loaded.
"""

import argparse
import importlib
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence

from ..errors import TadkitError
from ..partial_files import tidy_on_sigterm
from ..plugins import load_plugin


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels and tables hold characters that a pipe may not take
    log, handler = logging.getLogger("tadkit"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with tidy_on_sigterm():
            for plugin in getattr(args, "plugin", ()):
                load_plugin(plugin)
            return args.run(args) or 0
    except TadkitError as error:
        message = str(error)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        message = f"{error.filename or args.verb}: {error.strerror or error}. Check the path and the free space."
    except MemoryError:
        message = f"{args.verb} ran out of memory. Use smaller inputs or a machine with more."
    finally:
        log.removeHandler(handler)
    print(f"error: {message}", file=sys.stderr)
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tadkit", description="Find when each action starts and ends in a video.")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for name in (module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")):
        module = importlib.import_module(f"{__name__}.{name}")
        verb = verbs.add_parser(name, help=(module.__doc__ or "").partition("\n")[0], description=module.__doc__)
        module.add_arguments(verb)
        verb.set_defaults(run=module.run)
    return parser
