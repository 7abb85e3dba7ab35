"""The same three segments as each tool exports them. The layouts follow the tools' docs and source."""

import json

SEGMENTS = {"cat": [(1.5, 4.0, "groom"), (62.0, 64.5, "rear")], "dog": [(0.0, 2.5, "groom")]}


def eaf(media, items, origin=0):
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="ts{2 * n + side}" TIME_VALUE="{round(item[side] * 1000) - origin}"/>'
        for n, item in enumerate(items)
        for side in (0, 1)
    )
    tiers = "".join(
        f'<TIER LINGUISTIC_TYPE_REF="default-lt" TIER_ID="{label if n else "default"}"><ANNOTATION>'
        f'<ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" TIME_SLOT_REF1="ts{2 * n}" TIME_SLOT_REF2="ts{2 * n + 1}">'
        f"<ANNOTATION_VALUE>{'' if n else label}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>\n"
        for n, (_, _, label) in enumerate(items)
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT FORMAT="3.0" VERSION="3.0">\n'
        '<HEADER TIME_UNITS="milliseconds"><MEDIA_DESCRIPTOR MEDIA_URL="file:///x/mic.wav" MIME_TYPE="audio/x-wav"/>'
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/my%20films/{media}" MIME_TYPE="video/mp4" TIME_ORIGIN="{origin}"/>'
        f"</HEADER>\n<TIME_ORDER>{slots}</TIME_ORDER>\n{tiers}</ANNOTATION_DOCUMENT>\n"
    )


def _database(**facts):
    return {
        video: {**facts, "annotations": [{"label": label, "segment": [str(a), b]} for a, b, label in items]}
        for video, items in SEGMENTS.items()
    }


def timeline(*items):
    values = [{"ranges": [{"start": start, "end": end}], "timelinelabels": [label]} for start, end, label in items]
    return {"result": [{"type": "timelinelabels", "value": value} for value in values], "was_cancelled": False}


_LABEL_STUDIO = [  # at 10 frames a second
    {
        "id": 1,
        "data": {"video": "/data/upload/3/0a1b2c3d-cat.mp4"},
        "annotations": [timeline((1, 2, "draft")), timeline((16, 40, "groom"), (621, 645, "rear"))],
    },
    {"id": 2, "data": {"video": "/data/local-files/?d=pets/dog.mp4"}, "annotations": [timeline((1, 25, "groom"))]},
    {"id": 3, "data": {"video": "s3://bucket/unseen.mp4"}, "annotations": [{"result": [], "was_cancelled": True}]},
]
_VIA = {
    "attribute": {
        "1": {"aname": "Activity", "anchor_id": "FILE1_Z2_XY0", "type": 4, "options": {"0": "groom", "1": "sleep"}},
        "2": {"aname": "TEMPORAL-SEGMENTS", "anchor_id": "FILE1_Z2_XY0", "type": 1, "options": {}},
    },
    "file": {str(n): {"fid": str(n), "fname": f"{name}.mp4"} for n, name in enumerate(["dog", "cat", "unseen"], 7)},
    "view": {"1": {"fid_list": ["8"]}, "2": {"fid_list": [7]}, "3": {"fid_list": ["9"]}},
    "metadata": {
        "1_a": {"vid": "1", "z": [1.5, 4], "xy": [], "av": {"1": "0", "2": "_DEFAULT"}},
        "1_b": {"vid": "1", "z": [62, 64.5], "xy": [], "av": {"2": "rear"}},
        "1_c": {"vid": "1", "z": [7.1], "xy": [2, 1, 1, 5, 5], "av": {"1": "1"}},
        "2_a": {"vid": "2", "z": [0, 2.5], "xy": [], "av": {"1": "0"}},
    },
}
BORIS = (
    "Observation id,Source,Time offset (s),Media duration (s),Subject,Behavior,Behavior type,Start (s),Stop (s),"
    "Duration (s),Media file name\n"
    "o1,player #1:/v/cat.mp4;/v/dog.mp4,0.000,70.000;30.000,m1,groom,STATE,1.500,4.000,2.500,/v/cat.mp4\n"
    "o1,player #1:/v/cat.mp4;/v/dog.mp4,0.000,70.000;30.000,m1,bite,POINT,9.000,9.000,NA,/v/cat.mp4\n"
    "o1,player #1:/v/cat.mp4;/v/dog.mp4,0.000,70.000;30.000,m1,rear,STATE,62.000,64.500,2.500,/v/cat.mp4\n"
    "o1,player #1:/v/cat.mp4;/v/dog.mp4,0.000,70.000;30.000,m1,groom,STATE,70.000,72.500,2.500,/v/dog.mp4\n"
)

# layout -> (files, reading options)
SAMPLES = {
    "csv": ({"a.csv": "video,start,end,label\ncat,1.5,4,groom\ncat,62,64.5,rear\ndog,0,2.5,groom\n"}, {}),
    "spreadsheet": (
        {
            "a.csv": "\ufeffMy study, spring;;;;\r\n;;;;\r\nLabel;Notes; Video ;Start (s);END\r\n"
            'groom;"a;b";cat.MP4;1,5;4\r\n;;;;\r\n'
            "rear;;cat.MP4;01:02;00:01:04,5\r\nGroom ;;C:\\films\\dog.avi;0;2,5\r\n"
        },
        {},
    ),
    "tsv": ({"a.txt": "video\tstart\tend\tlabel\ncat\t1.5\t4\tgroom\ncat\t62\t64.5\trear\ndog\t0\t2.5\tgroom"}, {}),
    "activitynet": ({"a.json": json.dumps({"database": _database(subset="Training", duration="70.0")})}, {}),
    "opentad": ({"a.json": json.dumps({"database": _database(subset="training", duration=70, frame=1750)})}, {}),
    "thumos": (
        {
            "groom_val.txt": "cat  1.5 4.0\ndog  0.0 2.5\n",
            "rear_val.txt": "cat  62.0 64.5\n\n",
            "Ambiguous_val.txt": "cow  1.0 2.0\n",
            "readme.txt": "Not annotations.",
        },
        {},
    ),
    "epic": (
        {
            "EPIC_100_train.csv": "id,video_id,start_timestamp,stop_timestamp,verb,verb_class,noun,all_nouns\n"
            "n0,cat,00:00:01.50,00:00:04.00,groom,0,fur,\"['fur', 'paw']\"\n"
            "n1,cat,00:01:02.00,00:01:04.50,rear,2,leg,['leg']\nn2,dog,00:00:00.00,00:00:02.50,lick,0,fur,['fur']\n",
            "EPIC_100_verb_classes.csv": "id,key,instances\n0,groom,['lick']\n1,sit,[]\n2,rear,[]\n",
        },
        {"label_column": "verb"},
    ),
    "charades": (
        {
            "Charades_v1_train.csv": 'id,subject,script,actions,length\ncat,S1,"Sits, then",groom 1.50 4.00;'
            "rear 62.00 64.50,70.0\ndog,S2,Sits,groom 0.00 2.50,30.0\n"
        },
        {},
    ),
    "label studio": ({"a.json": json.dumps(_LABEL_STUDIO)}, {"label_fps": 10}),
    "elan": ({"1.eaf": eaf("cat.mp4", SEGMENTS["cat"], origin=500), "2.eaf": eaf("dog.mp4", SEGMENTS["dog"])}, {}),
    "boris": ({"a.csv": BORIS}, {}),
    "old boris": (
        {
            "a.tsv": "Observation id\tMedia file\tStart time\tBehavior\tBehavior type\tStart (s)\tStop (s)\n"
            "o1\tT:/v/cat.mp4\t2000-01-01T00:00:00\tgroom\tSTATE\t1.500\t4.000\n"
            "o1\tT:/v/cat.mp4\t2000-01-01T00:00:00\trear\tSTATE\t62.000\t64.500\n"
            "o2\tT:/v/dog.mp4\t2000-01-01T00:00:00\tgroom\tSTATE\t0.000\t2.500\n"
        },
        {},
    ),
    "via": ({"a.json": json.dumps(_VIA)}, {}),
}


def write_sample(folder, layout):
    """The path to read: the file, or the folder if there are several."""
    files = SAMPLES[layout][0]
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    return folder if len(files) > 1 else folder / next(iter(files))


def as_lists(annotations):
    return {
        key: [(*bounds, annotations.classes[n]) for bounds, n in zip(s.bounds.tolist(), s.labels, strict=True)]
        for key, s in ((key, video.segments) for key, video in annotations.videos.items())
    }


def boris_project(**observations):
    ethogram = [("groom", "State"), ("rear", "State"), ("bite", "Point"), ("labelled span", "State")]
    behaviours = {str(n): {"code": code, "type": f"{kind} event"} for n, (code, kind) in enumerate(ethogram)}
    return {"project_format_version": "7.0", "behaviors_conf": behaviours, "observations": observations}


def observation(lengths, *events, **more):
    """`events` are (time, subject, code, modifiers), of which the last may be left out."""
    rows = [[*event, "", ""][:5] for event in events]
    return {"type": "MEDIA", "file": {"1": list(lengths)}, "media_info": {"length": lengths}, "events": rows, **more}


_EDGES = [(1.5, "groom"), (4, "groom"), (62, "rear"), (64.5, "rear"), (70, "groom"), (72.5, "groom")]
_PLAYLIST = observation({"v/cat.mp4": 70, "v/dog.mp4": 30}, *((time + 100, "", code) for time, code in _EDGES))
_ROWS = [(video, *segment) for video, segments in SEGMENTS.items() for segment in segments]
_LABELS_AT_2_FPS = {
    video: [
        [int(any(a <= n / 2 < b and label == name for a, b, label in items)) for name in ("groom", "rear")]
        for n in range(130)
    ]
    for video, items in SEGMENTS.items()
}
_FILES = {
    "boris project": {"a.boris": json.dumps(boris_project(o1={**_PLAYLIST, "time offset": 100}))},
    "boris tabular": {
        "a.csv": "Observation id,Source,Time offset (s),Media duration (s),Subject,Behavior,Behavior type,Time,"
        "Media file name,Comment\n"
        + "".join(
            f"o1,player #1:cat.mp4;dog.mp4|player #2:side.mp4,-1,70;30|99,,{code},"
            f"{('START', 'STOP')[n % 2]},{time - 1},x,seen from the side of the cage\n"
            for n, (time, code) in enumerate(_EDGES)
        )
    },
    "label studio min": {
        "a.json": json.dumps(
            [
                {"id": n, "annotation_id": n, "clip": f"s3://b/{video}.mp4"}
                | {"acts": [{"start": a, "end": b, "labels": [label]} for a, b, label in items]}
                for n, (video, items) in enumerate(SEGMENTS.items(), 1)
            ]
        )
    },
    "via csv": {
        "a.csv": "# Exported using VGG Image Annotator\n"
        '# ATTRIBUTE = {"1":{"aname":"a","type":4,"options":{"0":"groom"}}}\n'
        "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
        + "".join(
            f'"m","[""{video}.mp4""]",0,"[{a},{b}]","[]","{{""1"":""{label.replace("groom", "0")}""}}"\n'
            for video, a, b, label in _ROWS
        )
    },
    "json rows": {
        "a.json": json.dumps([dict(zip(("video", "start", "end", "label"), row, strict=True)) for row in _ROWS])
    },
    "triples": {
        "a.json": json.dumps(
            {
                video: {"url": "a b c d e f g h", "actions": [[c, a, b] for a, b, c in items]}
                for video, items in SEGMENTS.items()
            }
        )
    },
    "frame numbers": {
        "a.csv": "video,start_frame,end_frame,label,fps\n"
        + "".join(f"{video},{2 * a:g},{2 * b - 1:g},{label},2\n" for video, a, b, label in _ROWS)
    },
}
SAMPLES |= {layout: (files, {}) for layout, files in _FILES.items()}
SAMPLES["frames"] = (
    {
        f"{video}_labels.csv": ",background,groom,rear\n"
        + "".join(f"{n},{1 - max(row)},{row[0]},{row[1]}\n" for n, row in enumerate(rows))
        for video, rows in _LABELS_AT_2_FPS.items()
    },
    {"label_fps": 2},
)
