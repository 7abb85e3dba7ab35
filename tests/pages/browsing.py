"""Driving tadkit's pages in a real browser."""

import io
from pathlib import Path

import av
import numpy as np
from PIL import Image

GREY_A_SECOND = 25


def write_video(path, codec="libx264", first_timestamp=0, seconds=10, sound=False):
    """Its grey tells the second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w", format=path.suffix[1:]) as container:
        stream = container.add_stream(codec, rate=10, width=32, height=32)
        if sound:
            audio = container.add_stream("aac", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), "f4"), format="fltp", layout="mono")
            silence.sample_rate = 8000
            container.mux(audio.encode(silence))
        for n in range(10 * seconds):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), n // 10 * GREY_A_SECOND, "u1"), format="rgb24")
            frame.pts = 10 * first_timestamp + n
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def stops_at(page):
    """Once the video has stopped: its time, and the second that its picture is of."""
    page.wait_for_function("video => video.paused && !video.seeking && video.played.length", arg=screen(page))
    picture = Image.open(io.BytesIO(page.locator("video").screenshot()))
    grey = picture.getpixel((picture.width // 2, picture.height // 3))[0]
    return screen(page).evaluate("video => video.currentTime"), round(grey / GREY_A_SECOND)


def screen(page):
    return page.locator("video").element_handle()


def set_score(page, text):
    """Enter applies it without the pause for further keys."""
    page.fill("[name=score]", text)
    page.press("[name=score]", "Enter")


def download(link):
    with link.page.expect_download() as started:
        link.click()
    return Path(started.value.path()).read_text()
