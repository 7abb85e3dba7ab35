"""Label Studio's JSON and JSON-MIN exports, and its import files.

`TimelineLabels` count frames from 1 and include the end. `Labels` on a video's sound track are in seconds.
"""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from ....errors import TadkitError
from ....names import split_media_name, split_video_name
from ....tables import column_key
from ..coders import Coder
from ..collector import Collector
from ..sources import AnnotationFile
from ..values import as_number, as_text, errors_at, is_named, is_span

_RATE_KEYS = ("fps", "framerate", "videofps")


class _Pass(NamedTuple):
    """What one person submitted for one task."""

    place: str
    data: dict[str, Any]
    coder: str
    regions: list[tuple[str, dict[str, Any]]]  # the name of the tag, and the value
    is_truth: bool = False


def is_label_studio(file: AnnotationFile) -> bool:
    if file.has_keys("result", "task") or (
        file.has_keys("data", "annotations") and isinstance(file.json["data"], dict)
    ):
        return True
    return isinstance(file.json, list) and any(map(_is_task, file.json))


def is_unconfirmed_import(file: AnnotationFile) -> bool:
    """Whether all tasks have predictions, and none has the annotations that an export would have."""
    tasks = file.json if isinstance(file.json, list) else []
    return bool(tasks) and all(_is_task(task) and "predictions" in task and "annotations" not in task for task in tasks)


def _is_task(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    return (
        isinstance(item.get("data"), dict) or {"annotation_id", "lead_time"} <= item.keys() or bool(_min_regions(item))
    )


def read_label_studio(collector: Collector, file: AnnotationFile) -> None:
    by_video: dict[str, list[_Pass]] = {}
    for each in _passes(collector, file):
        with errors_at(file.path, each.place):
            by_video.setdefault(collector.media_id(_file_name(each.data)), []).append(each)
    tags = [tag for passes in by_video.values() for each in passes for tag, _ in each.regions]
    if (wanted := collector.options.label_column) and tags and not any(is_named(tag, wanted) for tag in set(tags)):
        raise file.lacks(wanted, "tag", tags)
    for video, passes in by_video.items():
        truths = [each for each in passes if each.is_truth]
        candidates = truths[:1] if truths and not collector.options.coders else passes
        last_of_each = {each.coder: each for each in candidates}
        what = "further annotations of a video (its ground truth, or else each annotator's last, is used)"
        collector.left_out[what] += len(passes) - len(last_of_each)
        for each in last_of_each.values():
            with errors_at(file.path, each.place):
                collector.coder = Coder(each.coder, "annotator")
                collector.video(video, as_text(each.data.get("subset") or "", "subset"))
                if collector.options.split_by:
                    collector.group(video, as_text(each.data.get(collector.options.split_by) or "", "the group"))
                for tag, value in each.regions:
                    _read_region(collector, file, video, each.data, tag, value)


def _passes(collector: Collector, file: AnnotationFile) -> list[_Pass]:
    tasks = file.json
    if isinstance(tasks, dict):  # a storage has a file for each task, or for each annotation
        with errors_at(file.path):
            tasks = [{**tasks["task"], "annotations": [tasks]} if "task" in tasks else tasks]
    # In an export, predictions are what nobody has confirmed. An import file has nothing else.
    is_export = any(isinstance(task, dict) and "annotations" in task for task in tasks)
    passes = []
    for n, task in enumerate(tasks, 1):
        place = f"task {task.get('id', n) if isinstance(task, dict) else n}"
        with errors_at(file.path, place):
            if isinstance(task.get("data"), dict):
                items = task.get("annotations" if is_export else "predictions") or ()
                own = [_full_pass(place, task["data"], item) for item in items if not item.get("was_cancelled")]
            elif task.get("annotation_id") or _min_regions(task):
                own = [_Pass(place, task, _user(task.get("annotator")), _min_regions(task))]
            else:
                own = []
        if not own:  # nobody has looked at it, so it cannot serve as background
            collector.left_out["tasks that are not labelled yet"] += 1
        passes += own
    return passes


def _full_pass(place: str, data: dict[str, Any], item: dict[str, Any]) -> _Pass:
    regions = [(str(result.get("from_name", "")), result.get("value") or {}) for result in item["result"]]
    return _Pass(place, data, _user(item.get("completed_by")), regions, bool(item.get("ground_truth")))


def _min_regions(task: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """JSON-MIN lists each tag's values under its name, beside the task's data."""
    return [
        (tag, value)
        for tag, values in task.items()
        if isinstance(values, list)
        for value in values
        if isinstance(value, dict) and ("timelinelabels" in value or "labels" in value)
    ]


def _user(user: Any) -> str:
    if isinstance(user, dict):
        user = user.get("email") or user.get("id")
    return "" if user is None else as_text(user, "the annotator")


def _read_region(
    collector: Collector, file: AnnotationFile, video: str, data: dict[str, Any], tag: str, value: dict[str, Any]
) -> None:
    if "ranges" in value:
        fps, names = _rate(collector, file, data), value.get("timelinelabels")
        frames = [(as_number(each["start"], "start"), as_number(each["end"], "end")) for each in value["ranges"]]
        times = [((first - 1) / fps, last / fps) for first, last in frames]
    elif "labels" in value and "start" in value and "text" not in value:
        times, names = [(as_number(value["start"], "start"), as_number(value["end"], "end"))], value["labels"]
    else:
        collector.left_out["results that are no stretches of time, such as boxes and choices"] += 1
        return
    if isinstance(names, str):
        raise ValueError(f"the labels must be a list, but are {names!r:.40}")
    labels = [as_text(name, "a label") for name in names or ()]
    wanted = collector.options.label_column
    if not labels:
        collector.left_out["regions without a label"] += 1
    for label in labels:
        if wanted and not is_named(tag, wanted) and not is_span(label):
            collector.left_out["labels of tags that were not chosen"] += 1
            continue
        for start, end in times:
            collector.segment(video, start, end, label)


def _rate(collector: Collector, file: AnnotationFile, data: dict[str, Any]) -> float:
    """The task's own, as with frameRate="$fps", or else the project's."""
    key = next((key for key in data if column_key(key) in _RATE_KEYS and data[key]), None)
    if key is None:
        if collector.options.label_fps is None:
            raise TadkitError(
                f"{file.path}: Label Studio counts frames, but does not export their rate. Give it with --label-fps: "
                "the frameRate of the project's <Video> tag, or 24 if it sets none."
            )
        return collector.options.label_fps
    if (fps := as_number(data[key], key)) <= 0:
        raise ValueError(f"{key} must be above 0, but is {fps:g}")
    if fps != collector.options.label_fps:
        collector.notices.setdefault(
            f'frames are counted at each task\'s own {key}. That is right if the <Video> tag has frameRate="${key}".'
        )
    return fps


def _file_name(data: dict[str, Any]) -> str:
    """From the usual keys, or else from the first value that is a video's address, or a sound's."""
    link = next(iter(data.values())) if len(data) == 1 else data.get("video_url") or data.get("video")
    if link and not as_text(link, "video").startswith("<"):  # some templates keep a player's HTML there
        return _path(str(link))
    paths = [_path(value) for value in data.values() if isinstance(value, str)]
    videos = [path for path in paths if split_video_name(path)[1] != path]
    sounds = [path for path in paths if not path.endswith(split_media_name(path)[1])]
    if not videos and not sounds:
        raise ValueError("the task's data names no video")
    return (videos or sounds)[0]


def _path(link: str) -> str:
    if not re.match(r"/|\w\w+://", link):  # a plain name, in which # and ? mean nothing
        return link
    url = urlsplit(link)
    if url.path.rstrip("/").endswith("/local-files"):
        return parse_qs(url.query)["d"][0]
    return re.sub(r"(/upload/\d+/)[0-9a-f]{8}-", r"\1", unquote(url.path))  # uploads get a random prefix
