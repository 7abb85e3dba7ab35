"""The events of `tadkit predict`, from a model that `tadkit export` wrote. It needs only NumPy and ONNX Runtime.

    python onnx_predict.py model.onnx features.npy [--fps F] [--duration S] [--threshold P]

Prints a JSON list. docs/export.md describes the model's inputs, outputs and metadata.
"""

import argparse
import json

import numpy as np
import onnxruntime


class Detector:
    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.meta = json.loads(self.session.get_modelmeta().custom_metadata_map["tadkit"])
        if self.meta["format_version"] > 2:
            raise ValueError(f"{path}: its format is newer than this script reads. Get the newer script.")

    def predict(self, features, *, fps=None, duration=None, threshold=None):
        """From (rows, channels) features to events, by start. `fps` and `duration` (seconds) describe the video."""
        source = self.meta.get("source")
        if source and np.shape(features)[1:] != (len(source["channels"]),):
            raise ValueError(
                f"This {source['kind']} model takes (rows, {len(source['channels'])}) channels. "
                "Make them with tadkit.datasets.read_channels."
            )
        rules = self.meta["events"]
        thresholds = [
            rules.get("class_thresholds", {}).get(name, rules["threshold"]) if threshold is None else threshold
            for name in self.meta["classes"]
        ]
        features, origin, step, duration = on_grid(features, self.meta["grid"], fps, duration)
        long = self.meta.get("long_events")
        lowest = min(*thresholds, long["sure_score"]) if long else min(thresholds)
        bounds, scores, labels, coverage = self.candidates(features, min(lowest, rules["lowest_candidate"]))
        picks = list(suppress(bounds, scores, labels, rules, lowest))
        if long:
            picks = with_long_events(picks, coverage, long)
        events = []
        for segment, score, label in picks:
            start, end = np.clip(origin + segment * step, 0, duration).tolist()
            if score > thresholds[label] and end - start >= rules["shortest_event"] * step:
                name = self.meta["classes"][label]
                first, last = longest_free(start, end, [each for each in events if rivals(name, each["label"], rules)])
                if last - first > rules.get("least_kept", 0.5) * (end - start):
                    events.append({"label": name, "start": first, "end": last, "score": float(score)})
        return sorted(events, key=lambda event: event["start"])

    def candidates(self, features, lowest):
        """Runs the model on overlapping chunks. Gives (N, 2) bounds in rows, scores, labels and the coverage."""
        merge = self.meta["long_events"]["rows_per_step"] if self.meta.get("long_events") else 0
        coverage = np.zeros((-(-len(features) // merge) if merge else 0, len(self.meta["classes"])))
        chunks, length, parts = self.meta["chunks"], len(features), []
        for start in range(0, length, chunks["hop"]):
            chunk = np.ascontiguousarray(features[start : start + chunks["rows"]], np.float32)
            inputs = {"features": chunk, "start": np.array(start, np.int64), "length": np.array(length, np.int64)}
            bounds, scores, positions = self.session.run(None, inputs)
            # A point near a cut lacks context, and the neighbouring chunk reports it.
            last = start + len(chunk) == length
            own = ((start == 0) | (positions >= chunks["margin"])) & (
                last | (positions < len(chunk) - chunks["margin"])
            )
            long_enough = bounds[:, 1] - bounds[:, 0] > self.meta["events"]["shortest_candidate"]
            points, labels = np.nonzero((scores > lowest) & (own & long_enough)[:, None])
            parts.append((bounds[points].astype(float) + start, scores[points, labels].astype(float), labels))
            if merge:  # the last points are the chunk's steps
                steps = np.arange(len(scores))[-len(chunk) // merge :]
                steps = steps[own[steps]]
                coverage[(start + positions[steps]) // merge] = scores[steps].astype(np.float16)
            if last:
                break
        return *map(np.concatenate, zip(*parts, strict=True)), coverage


def on_grid(features, grid, fps, duration):
    """The rows that the model takes; and in seconds, the first one's middle, their step, and the duration."""
    rows = len(features)
    if grid.get("fill_gaps") and not np.isfinite(features).all():
        features = np.stack([filled(channel) for channel in features.T], axis=1)
    if grid["resize_to"]:
        places = (np.arange(grid["resize_to"]) + 0.5) * rows / grid["resize_to"] - 0.5
        features = np.stack([np.interp(places, np.arange(rows), channel) for channel in features.T], axis=1)
    features = features[:: grid["keep_every"]]
    if grid["stride"] is None:
        if not duration:
            raise ValueError("The rows are spread over the video. Give its duration.")
        span = duration
    else:
        if not (fps := fps or grid["fps"]):
            raise ValueError("The video's frame rate is unknown. Give its fps.")
        span = ((rows - 1) * grid["stride"] + grid["window"]) / fps
        if not grid["resize_to"]:
            return features, grid["window"] / 2 / fps, grid["stride"] * grid["keep_every"] / fps, duration or span
    return features, span / len(features) / 2, span / len(features), duration or span


def filled(channel):
    """With straight lines across its gaps. The model itself copes with a channel that is missing throughout."""
    known = np.flatnonzero(np.isfinite(channel))
    return np.interp(np.arange(len(channel)), known, channel[known]) if len(known) else np.full(len(channel), np.nan)


def suppress(bounds, scores, labels, rules, threshold):
    """Non-maximum suppression: yields (segment, score, label) for each pick above the threshold, best first."""
    current = scores.copy()
    while len(current) and current.max() > threshold:
        best = current.argmax()
        segment, score = bounds[best], current[best]
        current[best] = 0
        if rules["nms"] != "none":
            overlap = np.maximum(np.minimum(bounds[:, 1], segment[1]) - np.maximum(bounds[:, 0], segment[0]), 0)
            iou = overlap / (bounds[:, 1] - bounds[:, 0] + segment[1] - segment[0] - overlap)
            factor = np.exp(-(iou**2) / rules["sigma"]) if rules["nms"] == "soft" else iou < rules["iou_threshold"]
            current *= np.where(labels == labels[best], factor, 1) if rules["per_class"] else factor
            if rules["voting_threshold"] > 0:
                segment = np.average(bounds, axis=0, weights=scores * iou * (iou >= rules["voting_threshold"]))
        yield segment, score, labels[best]


def with_long_events(picks, coverage, rules):
    """Each stretch that a class covers for longer than its limit is added, and outranks the picks inside it."""
    found = list(picks)  # every stretch is judged by the scores as they were
    for label, limit in enumerate(rules["limits"]):
        column = coverage[:, label]
        going = np.convolve(column, np.ones(rules["smoothing"]) / rules["smoothing"], "same") > rules["lowest"]
        for first, stop in np.flatnonzero(np.diff(going, prepend=False, append=False)).reshape(-1, 2):
            covered = first + np.flatnonzero(column[first:stop] > 0.5)
            if not len(covered) or covered[-1] - covered[0] <= limit:
                continue
            score = column[covered[0] : covered[-1] + 1].mean()
            whole = np.array([covered[0], covered[-1] + 1]) * rules["rows_per_step"] - 0.5
            least_score = max(rules["sure_score"], rules["sure_share"] * score)
            sure = [segment for segment, each, kind in found if kind == label and each > least_score]
            sure = [segment for segment in sure if np.ptp(segment) <= limit * rules["rows_per_step"]]
            held, reached = 0, whole[0]
            for start, end in sorted(np.clip(segment, *whole).tolist() for segment in sure):
                held, reached = held + max(end - max(start, reached), 0), max(reached, end)
            if score > rules["least_mean"] and held < rules["explained"] * score * np.ptp(whole):
                for number, (segment, each, kind) in enumerate(found):
                    if kind == label and mostly_inside(segment, whole):
                        picks[number] = segment, each * rules["piece_factor"], kind
                picks.append((whole, score, label))
    return sorted(picks, key=lambda pick: -pick[1])


def mostly_inside(segment, whole):
    return np.ptp(np.clip(segment, *whole)) > 0.5 * np.ptp(segment)


def rivals(a, b, rules):
    """Whether events of these two classes cannot share a moment."""
    pairs = rules.get("may_overlap")
    return a == b or (pairs is not None and not any({a, b} == set(pair) for pair in pairs))


def longest_free(start, end, events):
    """The longest stretch between `start` and `end` that none of the events holds."""
    gaps, reached = [], start
    for event in sorted(events, key=lambda event: event["start"]):
        gaps.append((reached, min(event["start"], end)))
        reached = max(reached, event["end"])
    return max([*gaps, (reached, end)], key=lambda gap: gap[1] - gap[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument("features", help="an .npy file of (rows, channels)")
    for name in ("--fps", "--duration", "--threshold"):
        parser.add_argument(name, type=float)
    args = parser.parse_args()
    features = np.load(args.features, mmap_mode="r")
    events = Detector(args.model).predict(features, fps=args.fps, duration=args.duration, threshold=args.threshold)
    print(json.dumps(events, indent=1))
