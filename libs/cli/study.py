"""Train variants of a config over seeds and data sets, and compare them in pairs.

Finished runs are reused, so the same command continues a study that was interrupted.
"""

import argparse
import logging
import signal
from pathlib import Path

from ..errors import TadkitError
from ._options import add_set

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def several(flag: str, metavar: str, text: str, kind: type = str) -> None:
        parser.add_argument(flag, nargs="+", action="extend", default=[], type=kind, metavar=metavar, help=text)

    parser.add_argument("studies", nargs="+", metavar="STUDY", help="a YAML file, or the name of a shipped study")
    parser.add_argument(
        "--out", type=Path, default=Path("ckpt/studies"), metavar="DIR", help="for runs and tables (ckpt/studies)"
    )
    add_set(parser)
    several("--data", "[NAME=]CONFIG", "other data sets than the study's, or the names of some of its own")
    several("--seeds", "SEED", "other seeds than the study's", int)
    several("--variants", "NAME", "run only these, and their baselines")
    several("--devices", "DEVICE", "one worker for each, as in cuda:0 cuda:1 or cpu cpu (every GPU, or else the CPU)")
    parser.add_argument("--table", action="store_true", help="only print the tables of what has finished")


def run(args: argparse.Namespace) -> None:
    from ..config import parse_overrides
    from ..studies.design.study_file import load_study

    overrides = parse_overrides(args.set)
    studies = [load_study(path, overrides, data=args.data, seeds=args.seeds) for path in args.studies]
    if len({study.name for study in studies}) < len(studies):
        raise TadkitError("two of the studies have the same name, and so would their tables. Rename one.")
    from ..studies import Plan, run_studies, study_tables
    from ..studies.identity import Fingerprints

    files = Fingerprints()
    plans = [Plan(study, args.out, files) for study in studies]
    failures = []
    if not args.table:
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers save, as on Ctrl-C
        try:
            failures = run_studies(plans, args.devices, args.variants)
        except KeyboardInterrupt:
            _log.warning("Stopped. The same command continues from here.")
            raise
        finally:
            signal.signal(signal.SIGTERM, previous)
        _log.info("Tables: %s", ", ".join(str(plan.file("{md,csv,tex}")) for plan in plans))
    print("\n".join(table.text() for plan in plans for table in study_tables(plan)), end="")
    if failures:
        lines = [f"failed runs: {len(failures)}. The same command tries them again.", *failures[:20]]
        raise TadkitError("\n  ".join(lines))
