"""The metrics written the slow, obvious way, on (video, start, end, label[, score]) rows."""

from statistics import fmean


def tiou(a, b):
    common = min(a[2], b[2]) - max(a[1], b[1])
    return common / ((a[2] - a[1]) + (b[2] - b[1]) - common) if a[0] == b[0] and common > 0 else 0.0


def ranked(found, label):
    return sorted((row for row in found if row[3] == label), key=lambda row: row[4])[::-1]


def matched(found, truth, label, threshold):
    """Each detection of the class, best first, with the instance that it claims or None."""
    free, result = [row for row in reversed(truth) if row[3] == label], []
    for detection in ranked(found, label):
        best = max(free, key=lambda row: tiou(detection, row), default=None)
        if best is not None and tiou(detection, best) >= threshold:
            free.remove(best)
            result.append((detection, best))
        else:
            result.append((detection, None))
    return result


def area(hits, instances):
    precision = [sum(hits[: n + 1]) / (n + 1) for n in range(len(hits))]
    return sum(max(precision[n:]) for n, hit in enumerate(hits) if hit) / instances


def mean_ap(found, truth, threshold, keep_instance=lambda row: True, keep_false=lambda row: True):
    values = []
    for label in {row[3] for row in truth if keep_instance(row)}:
        pairs = matched(found, truth, label, threshold)
        hits = [bool(hit) for row, hit in pairs if (keep_instance(hit) if hit else keep_false(row))]
        values.append(area(hits, sum(row[3] == label and keep_instance(row) for row in truth)))
    return fmean(values) if values else None


def recall(found, truth, threshold, k):
    def reached(instance):
        count = sum(row[0] == instance[0] and row[3] == instance[3] for row in truth)
        best = [row for row in ranked(found, instance[3]) if row[0] == instance[0]][: k * count]
        return any(tiou(row, instance) >= threshold for row in best)

    return fmean(fmean(reached(row) for row in truth if row[3] == label) for label in {row[3] for row in truth})


def kind(detection, truth, threshold):
    overlap, same = max((tiou(detection, row), row[3] == detection[3]) for row in truth)
    if overlap >= threshold:
        return "duplicate" if same else "wrong_label"
    if overlap >= 0.1:
        return "localisation" if same else "confusion"
    return "background"


def boundary_errors(found, truth):
    """(video, start error, end error) for each instance that is overlapped."""
    errors = []
    for instance in truth:
        best = max(ranked(found, instance[3]), key=lambda row: tiou(row, instance), default=None)
        if best and tiou(best, instance) > 0:
            errors.append((instance[0], abs(best[1] - instance[1]), abs(best[2] - instance[2])))
    return errors
