"""Renders small videos in which known events happen at known times."""

from fractions import Fraction

import av
import numpy as np

COLOURS = {"red": (230, 30, 30), "green": (30, 200, 30), "blue": (30, 60, 230), "yellow": (240, 220, 30)}
MOTIONS = {"right": (1, 0), "left": (-1, 0), "down": (0, 1), "up": (0, -1)}
TICKS = 90_000  # timestamps a second


def scene(events=(), size=(96, 64), seed=0):
    """A function from seconds to an (H, W, 3) picture: a dark texture, and a square during each event.

    An event is (start, end, label). A label in COLOURS is a still square of that colour, and one in MOTIONS is a white
    square that crosses the picture in that direction. `seed` varies the texture and the squares' places.
    """
    (width, height), rng = size, np.random.default_rng(seed)
    background = rng.integers(40, 90, (height // 8 + 1, width // 8 + 1, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    places, side = rng.uniform(0.2, 0.8, (len(events), 2)), min(size) // 3

    def draw(time):
        picture = background[:height, :width].copy()
        for (start, end, label), place in zip(events, places, strict=True):
            if start <= time < end:
                direction = np.array(MOTIONS.get(label, (0, 0)))
                place = np.where(direction, 0.5 + direction * ((time - start) / (end - start) - 0.5), place)
                x, y = (place * (width - side, height - side)).astype(int)
                picture[y : y + side, x : x + side] = 255 if label in MOTIONS else COLOURS[label]
        return picture

    return draw


def render_video(path, duration, events=(), *, fps=10, size=(96, 64), seed=0, **options):
    """Write the `scene` of these events to `path` (MP4, or what its suffix says), and return the path."""
    times = np.arange(max(1, round(duration * fps))) / fps
    return write_video(path, scene(events, size, seed), times, duration, **options)


def write_video(path, draw, times, duration, *, start=0.0, rotation=0, mirror=False, codec="libx264", flags=None):
    """Write `draw(time)` for each time, in seconds; they need not be evenly spaced.

    `start` is added to the timestamps. With `rotation` (degrees, counterclockwise) and `mirror`, the pictures are
    stored turned and tagged as phones do, so that a player shows them upright. `flags` are the container's options.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    rate = Fraction(len(times) / duration).limit_denominator(1001)
    tick = 1 / rate if path.suffix == ".avi" or codec != "libx264" else Fraction(1, TICKS)
    stamps = [round((start + time) / tick) for time in [*times, duration]]
    lengths = dict(zip(stamps, np.diff(stamps).tolist(), strict=False))

    def stored(time):
        picture = draw(time)
        return np.ascontiguousarray(np.rot90(picture[:, ::-1] if mirror else picture, -rotation // 90))

    with av.open(str(path), "w", options=flags or {}) as container:
        quality = {"preset": "veryfast", "crf": "18"} if codec == "libx264" else {}
        stream = container.add_stream(codec, rate=rate, options=quality)
        encoder = stream.codec_context
        encoder.height, encoder.width = stored(0).shape[:2]
        encoder.pix_fmt, encoder.time_base, encoder.thread_count, stream.time_base = "yuv420p", tick, 1, tick
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)

        def mux(packets):
            for packet in packets:
                packet.duration = lengths.get(packet.pts, 0)
                container.mux(packet)

        for time, stamp in zip(times, stamps, strict=False):
            frame = av.VideoFrame.from_ndarray(stored(time), format="rgb24")
            frame.pts, frame.time_base = stamp, tick
            mux(stream.encode(frame))
        mux(stream.encode())
    return path
