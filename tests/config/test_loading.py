import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tadkit.config import Config, load_config, parse_overrides, validate
from tadkit.config.loading import SHIPPED
from tadkit.config.yaml_files import dump_yaml, parse_yaml
from tadkit.errors import TadkitError

MINIMAL = "dataset: {json_file: a.json, feat_folder: features}\n"


def load(tmp_path, text, *overrides):
    (tmp_path / "c.yaml").write_text(text, encoding="utf-8", newline="")
    return load_config(tmp_path / "c.yaml", parse_overrides(overrides))


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*_bma.yaml")))
def test_a_bma_config_differs_from_its_baseline_in_nothing_else(name):
    assert load_config(name) == load_config(name.removesuffix("_bma"), {"train_cfg.bma.enabled": True})


def test_bases_and_overrides(tmp_path):
    (tmp_path / "base.yaml").write_text(MINIMAL + "opt: {epochs: 3, learning_rate: 1e-4}\nloader: {batch_size: 3}")
    text = "\ufeffbase: base.yaml\r\nopt: {epochs: 4}\r\nloader:\r\ndevices: [0, 1]"
    cfg = load(tmp_path, text, "opt.weight_decay=5e-2", "val_split=test", "dataset.crop_ratio=[0.5, 1]")
    assert (cfg.opt.epochs, cfg.opt.learning_rate, cfg.opt.weight_decay, cfg.loader.batch_size) == (4, 1e-4, 0.05, 3)
    assert (cfg.devices, cfg.val_split, cfg.dataset.crop_ratio) == (["cuda:0", "cuda:1"], ["test"], (0.5, 1))


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.yaml") if path.stem != "actionformer"))
def test_a_shipped_config_survives_being_written(name, tmp_path):
    cfg = load_config(name)
    assert load(tmp_path, dump_yaml(cfg.model_dump(mode="json"))) == cfg


def test_bare_names_stay_as_they_are_spelled(tmp_path):
    names = ["1e3", "yes", "007", "null", "1.50", "12:30", "2020-01-02"]
    listed = f"[{', '.join(names)}]"
    text = "val_split: 010\ndataset: {json_file: a, feat_folder: f, num_classes: 7, file_prefix: 00, classes: %s}"
    for cfg in load(tmp_path, text % listed), load(tmp_path, text % "null", f"dataset.classes={listed}"):
        assert (cfg.dataset.classes, cfg.dataset.file_prefix, cfg.val_split) == (names, "00", ["010"])
    assert load(tmp_path, text % "null", "dataset.file_prefix=~").dataset.file_prefix is None
    assert parse_yaml("{a: &n [1e3], classes: *n}", "source") == {"a": [1000], "classes": ["1e3"]}


def test_where_relative_paths_start(tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    assert load(tmp_path, MINIMAL).dataset.feat_folder == str(here / "features")
    (tmp_path / "a.json").touch()
    beside = load(tmp_path, MINIMAL)
    assert (beside.dataset.feat_folder, beside.output_folder) == (str(tmp_path / "features"), str(here / "ckpt"))
    (here / "a.json").touch()
    assert load(tmp_path, MINIMAL).dataset.json_file == str(here / "a.json")
    rooted = load(tmp_path, MINIMAL + "root: .", "dataset.feat_folder=other")
    assert (rooted.dataset.json_file, rooted.output_folder) == (str(tmp_path / "a.json"), str(tmp_path / "ckpt"))
    assert rooted.dataset.feat_folder == str(here / "other")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MINIMAL + "opt: {epoch: 3}", "unknown key 'epoch'. Did you mean 'epochs'?"),
        (MINIMAL + "batch_size: 3", "Did you mean 'loader.batch_size'?"),
        (MINIMAL + "opt: {epochs: 3}\nopt: {warmup: false}", "line 3: invalid YAML: the key 'opt' is repeated"),
        (MINIMAL + "opt: {epochs: 0, learning_rate: .nan}", "opt.learning_rate"),
        (MINIMAL + "opt: 3", "opt: this is a section"),
        (MINIMAL + "model: {n_head: 7}", "must divide"),
        (MINIMAL + "model: {backbone_arch: [2, 2, 4]}", "one range per level"),
        (MINIMAL + "train_cfg: {bma: {sides: middle}}", "train_cfg.bma.sides"),
        (MINIMAL + "dataset_name: skating", "For your own data write thumos"),
        (MINIMAL + "base: c.yaml", "circle"),
        (MINIMAL + "opt: !!python/object/apply:os.getcwd []", "invalid YAML"),
        (MINIMAL + "val_split: [!!python/name:os.getcwd '']", "invalid YAML"),
        (MINIMAL + "opt: !!python/list [1]", "invalid YAML"),
        ("opt: {epochs: 3}", "dataset: this is required"),
        ("", "empty"),
        ("- 1", "key: value"),
        ("a: " + "[" * 5000, "nested deeper"),
        ("a: &a [*a]", "nested deeper"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "values"),
        ("#" * 2**21, "limit of 1 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_errors_name_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(TadkitError) as error:
        load(tmp_path, text)
    assert "c.yaml" in str(error.value) and cause in str(error.value)


def all_keys(section, prefix=""):
    for name, field in section.model_fields.items():
        yield prefix + name
        if hasattr(field.annotation, "model_fields"):
            yield from all_keys(field.annotation, f"{prefix}{name}.")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
)


@given(st.dictionaries(st.sampled_from(list(all_keys(Config))), VALUES, max_size=2))
def test_any_override_gives_a_config_that_round_trips_or_an_explained_error(overrides):
    try:
        cfg = load_config("demo", overrides)
    except TadkitError as error:
        assert "demo.yaml" in str(error)
    else:
        assert validate(Config, cfg.model_dump(mode="json"), "copy") == cfg


@given(st.lists(st.sampled_from([*"[]{}:,-?&*!|>#'\"\n\t ", "a", "1", "!!int ", "!!set ", "<<", "2020-13-01"])))
def test_any_text_parses_or_gives_an_explained_error(parts):
    try:
        parse_yaml("".join(parts), "source")
    except TadkitError as error:
        assert str(error).startswith("source")


@pytest.mark.parametrize("words", [["--help"], ["train", "demo", "--set", "opt.epoch=1"], ["eval", "nothing", "run"]])
def test_help_and_config_errors_do_not_import_torch(words):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tadkit", *words], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported and "torch" not in imported and "Traceback" not in result.stderr
    assert result.returncode == (words != ["--help"])
