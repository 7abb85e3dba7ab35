from types import SimpleNamespace

import av
import numpy as np
import pytest
from rendering import render_video, scene, write_video

from tadkit.video import BadVideo
from tadkit.video.decoding import Sampler

EVENT = [(1.0, 2.0, "red")]


def samples(path, fps=8):
    sampler = Sampler(path, fps, 48)
    return np.stack(list(sampler)), sampler.duration


def red_samples(path):
    pictures, duration = samples(path)
    assert len(pictures) == 24 and duration == pytest.approx(3, abs=0.02)
    return np.flatnonzero((pictures[..., 0] > 180).any((1, 2))).tolist()


@pytest.mark.parametrize("fps", [2, 10, 24, 30000 / 1001, 60])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
def test_an_event_is_sampled_at_its_time(tmp_path, fps, suffix):
    assert red_samples(render_video(tmp_path / f"a{suffix}", 3, EVENT, fps=fps)) == list(range(8, 16))


@pytest.mark.parametrize(("suffix", "start"), [(".mp4", 0), (".mp4", 7.3), (".ts", 7.3), (".mkv", 7.3)])
def test_variable_frame_rate_and_late_start(tmp_path, suffix, start):
    times = np.concatenate([np.arange(60) / 60, [1, 1.5], 2 + np.arange(10) / 10])
    assert red_samples(write_video(tmp_path / f"a{suffix}", scene(EVENT), times, 3, start=start)) == list(range(8, 16))


@pytest.mark.parametrize(("suffix", "tag"), [(".avi", b"Lavf"), (".mp4", b"VideoHandler")])
def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path, suffix, tag):
    path = render_video(tmp_path / f"a{suffix}", 3, EVENT)
    content = path.read_bytes()
    assert tag in content
    path.write_bytes(content.replace(tag, tag[:2] + b"\xe9\xff" + tag[4:]))
    assert red_samples(path) == list(range(8, 16))


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_phone_videos_come_out_upright(tmp_path, rotation, mirror):
    upright, _ = samples(render_video(tmp_path / "a.mp4", 0.3, [(0, 1, "right")]))
    turned, _ = samples(render_video(tmp_path / "b.mp4", 0.3, [(0, 1, "right")], rotation=rotation, mirror=mirror))
    assert np.abs(upright.astype(int) - turned).mean() < 4


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *((".mp4", "libx264"), (".mkv", "libx264"), (".avi", "libx264"), (".avi", "mpeg4"), (".webm", "libvpx")),
        *((".flv", "flv"), (".wmv", "wmv2"), (".mxf", "mpeg2video"), (".ogv", "libvpx")),
    ],
)
def test_a_cut_off_file_is_refused(tmp_path, suffix, codec):
    flags = {"movflags": "faststart"} if suffix == ".mp4" else {}
    path = render_video(tmp_path / f"a{suffix}", 20, [(0, 20, "right")], fps=25, codec=codec, flags=flags)
    assert samples(path, fps=1)[1] == pytest.approx(20, abs=0.1)
    whole = path.read_bytes()
    for share in (0.5, 0.6):  # the last quarter of so small an AVI is only its index
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(BadVideo, match=r"cut off|decoding failed"):
            samples(path, fps=1)


def write_tracks(target, container, shades, default):
    with av.open(target, "w", format=container) as output:
        streams = [output.add_stream("mpeg4", rate=10, width=32, height=32) for _ in shades]
        streams[default].disposition = av.stream.Disposition.default
        for _ in range(20):
            for stream, shade in zip(streams, shades, strict=True):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), shade, np.uint8))))
        for stream in streams:
            output.mux(stream.encode())


@pytest.mark.parametrize("container", ["mp4", "matroska"])
@pytest.mark.parametrize("default", [0, 1])
def test_the_default_track_is_read(tmp_path, container, default):
    write_tracks(str(tmp_path / "a"), container, (40, 200), default)
    assert samples(tmp_path / "a")[0].mean() == pytest.approx((40, 200)[default], abs=5)


@pytest.mark.parametrize("container", ["avi", "asf"])
def test_a_file_that_was_written_to_a_pipe_states_no_length_and_is_whole(tmp_path, container):
    with (tmp_path / "a").open("wb") as file:
        write_tracks(SimpleNamespace(write=file.write), container, (40,), 0)
    assert samples(tmp_path / "a")[1] == pytest.approx(2, abs=0.11)


def test_a_jump_of_the_clock_is_refused(tmp_path):
    with pytest.raises(BadVideo, match="clock jumps"):
        samples(write_video(tmp_path / "a.mkv", scene(), [0, 0.1, 4000], 4001))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_cannot_open_another_file(tmp_path, name, text):
    render_video(tmp_path / "other.ts", 1)
    (tmp_path / name).write_text(text)
    with av.open(str(tmp_path / name)) as unconfined:
        assert next(unconfined.decode(video=0)).width == 96
    with pytest.raises(BadVideo, match="known container"):
        samples(tmp_path / name)


@pytest.mark.parametrize(("name", "seconds"), [("bottle-detection", 39.855), ("one-by-one-person-detection", 139.4)])
def test_real_clips(shared, name, seconds):
    pictures, duration = samples(shared / "data" / "videos" / f"{name}.mp4", fps=1)
    assert duration == pytest.approx(seconds, abs=0.002) and len(pictures) == round(seconds)
