"""Label Studio's JSON export of a project with `TimelineLabels`. Its frames count from 1 and include the end."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from ...errors import TadkitError
from .collector import Collector, as_number, as_text, errors_at


def read_label_studio(collector: Collector, path: Path, tasks: list[Any]) -> None:
    if not all(isinstance(task, dict) and "data" in task for task in tasks):
        raise TadkitError(f"{path}: this list is no export of Label Studio. There, choose JSON, not JSON-MIN.")
    if not (fps := collector.options.label_fps):
        raise TadkitError(
            f"{path}: Label Studio counts frames, but does not export their rate. Convert the file with `tadkit init "
            "--label-fps RATE`: the frameRate of the project's <Video> tag, or 24 if it sets none."
        )
    for n, task in enumerate(tasks, 1):
        with errors_at(path, f"task {task.get('id', n)}"):
            passes = [item for item in task.get("annotations") or () if not item.get("was_cancelled")]
            if not passes:  # nobody has looked at it, so it cannot serve as background
                collector.left_out["tasks that are not labelled yet"] += 1
                continue
            collector.left_out["further annotations of a task (its ground truth, or else its last, is used)"] += (
                len(passes) - 1
            )
            video = collector.video_id(_file_name(task["data"]))
            collector.video(video, as_text(task["data"].get("subset") or "", "subset"))
            for result in next((item for item in passes if item.get("ground_truth")), passes[-1])["result"]:
                if result["type"] != "timelinelabels":
                    collector.left_out["results that are not TimelineLabels"] += 1
                    continue
                for frames in result["value"]["ranges"]:
                    start, end = as_number(frames["start"], "start") - 1, as_number(frames["end"], "end")
                    for label in result["value"].get("timelinelabels") or ():
                        collector.segment(video, start / fps, end / fps, as_text(label, "a label"))


def _file_name(data: dict[str, Any]) -> str:
    link = next(iter(data.values())) if len(data) == 1 else data.get("video_url") or data["video"]
    url = urlsplit(as_text(link, "video"))
    if url.path.endswith("/local-files/"):
        return parse_qs(url.query)["d"][0]
    return re.sub(r"(/upload/\d+/)[0-9a-f]{8}-", r"\1", unquote(url.path))  # uploads get a random prefix
