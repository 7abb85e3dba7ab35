"""Reading study files."""

import pytest

from tadkit.errors import TadkitError
from tadkit.studies.design.study_file import load_study


def configs(study):
    return {(trial.dataset, trial.variant): trial.cfg for trial in study.trials}


def test_the_more_specific_override_wins(write_study):
    path = write_study(
        set={"opt": {"epochs": 2}},
        datasets={"a": "toy.yaml", "b": {"config": "toy.yaml", "opt.epochs": 3}},
        variants={"x": None, "y": {"opt.epochs": 4, "datasets": {"b": {"set": {"opt.epochs": 5}}}}},
    )
    epochs = {key: cfg.opt.epochs for key, cfg in configs(load_study(path)).items()}
    assert epochs == {("a", "x"): 2, ("b", "x"): 3, ("a", "y"): 4, ("b", "y"): 5}
    assert {trial.cfg.opt.epochs for trial in load_study(path, {"opt.epochs": 6}).trials} == {6}


def test_one_config_runs_with_three_seeds(folder):
    (folder / "seeds.yaml").write_text("config: toy.yaml\n")
    study = load_study("seeds.yaml")
    assert [trial.cfg.init_rand_seed for trial in study.trials] == [1, 2, 3]
    assert [trial.cfg.init_rand_seed for trial in load_study("seeds.yaml", seeds=[7]).trials] == [7]


def test_baselines(write_study):
    study = load_study(write_study(variants={"a": {}, "b": {}, "c": {"baseline": "c"}, "d": {"baseline": "c"}}))
    assert study.baselines == {"a": None, "b": "a", "c": None, "d": "c"}
    assert study.with_baselines(["d"]) == {"c", "d"}
    with pytest.raises(TadkitError, match="no variant 'e'"):
        study.with_baselines(["e"])


def test_bare_names_stay_as_they_are_spelled(folder):
    text = "datasets: {007: toy.yaml}\nvariants: {1e3: , off: , null: , 0.10: {baseline: 1e3}}\nbaseline: off"
    (folder / "names.yaml").write_text(text)
    study = load_study("names.yaml")
    assert (study.datasets, study.baselines) == (["007"], {"1e3": "off", "off": None, "null": "off", "0.10": "1e3"})


def test_a_grid_alone_names_its_points(write_study):
    grid = {"opt.learning_rate": [0.1, 0.01], "train_cfg": {"bma": {"enabled": [False, True]}}}
    study = load_study(write_study(grid=grid, baseline="learning_rate=0.01, bma.enabled=false"))
    points = {trial.variant: (trial.cfg.opt.learning_rate, trial.cfg.train_cfg.bma.enabled) for trial in study.trials}
    assert points == {
        "learning_rate=0.1, bma.enabled=false": (0.1, False),
        "learning_rate=0.1, bma.enabled=true": (0.1, True),
        "learning_rate=0.01, bma.enabled=false": (0.01, False),
        "learning_rate=0.01, bma.enabled=true": (0.01, True),
    }
    assert set(study.baselines.values()) == {None, "learning_rate=0.01, bma.enabled=false"}


def test_a_variant_meets_its_baseline_at_the_same_point_of_the_studys_grid(write_study):
    variants = {"plain": {}, "BMA": {"grid": {"train_cfg.bma.weight": [1, 2]}}}
    assert load_study(write_study(variants=variants, grid={"opt.epochs": [3, 4]})).baselines == {
        "plain, epochs=3": None,
        "plain, epochs=4": "plain, epochs=3",
        "BMA, bma.weight=1, epochs=3": "plain, epochs=3",
        "BMA, bma.weight=2, epochs=3": "plain, epochs=3",
        "BMA, bma.weight=1, epochs=4": "plain, epochs=4",
        "BMA, bma.weight=2, epochs=4": "plain, epochs=4",
    }


def test_a_variants_config_gives_the_recipe_and_the_data_set_gives_the_data(write_study):
    found = configs(load_study(write_study(variants={"own": {}, "other": {"config": "anet_i3d"}})))
    own, other = found["toy", "own"], found["toy", "other"]
    assert (other.model.embd_dim, other.loader.batch_size, other.dataset.max_seq_len) == (256, 16, 192)
    recipe = {"max_seq_len", "force_upsampling"}
    assert other.dataset.model_dump(exclude=recipe) == own.dataset.model_dump(exclude=recipe)
    assert (other.dataset_name, other.test_cfg.ext_score_file) == ("thumos", None)


def test_data_selects_or_replaces_data_sets(write_study, folder):
    path = write_study(
        datasets={"a": {"config": "thumos_i3d", "dataset.json_file": "a.json"}, "b": "anet_i3d"},
        variants={"x": {"datasets": {"a": {"opt.epochs": 9}}}},
    )
    assert load_study(path, data=["b"]).datasets == ["b"]
    found = configs(load_study(path, data=["a=toy.yaml", "toy.yaml"]))
    assert {key: cfg.opt.epochs for key, cfg in found.items()} == {("a", "x"): 9, ("toy", "x"): 1}
    assert found["a", "x"].dataset.json_file == str(folder / "annotations.json")
    with pytest.raises(TadkitError, match="two data sets are called 'toy'"):
        load_study(path, data=["toy.yaml", "./toy.yaml"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"seed": [1]}, "unknown key 'seed'. Did you mean 'seeds'?"),
        ({"variants": {"a": {"basline": "a"}}}, "variants.a: unknown key 'basline'. Did you mean 'baseline'?"),
        ({"variants": {"a": {}, "b": {"opt.epoch": 2}}}, "b on toy: "),
        ({"variants": {"a": {}, "b": {"train_cfg.bma.sides": "left"}}}, "train_cfg.bma.sides"),
        ({"variants": {"a": {"config": "absent.yaml"}}}, "no such config file"),
        ({"variants": {"a": {"datasets": {"gtea": {}}}}}, "'gtea' is not under datasets"),
        ({"variants": {"a": 3}}, "variants.a"),
        ({"variants": {"a": {"set": 3}}}, "variants.a.set"),
        ({"baseline": "bsae"}, "Did you mean 'base'?"),
        ({"set": {"init_rand_seed": 4}}, "Use seeds instead"),
        ({"seeds": [1, 1]}, "a seed is repeated"),
        ({"seeds": 3}, "seeds"),
        ({"seeds": list(range(10_001))}, "the limit is 10000"),
        ({"grid": {f"opt.{key}": list(range(100)) for key in "abcde"}}, "the limit is 10000"),
        ({"grid": {"opt.epochs": 3}}, "needs a list"),
        ({"grid": {"opt.epochs": [3, 3]}}, "a value twice"),
        ({"grid": {"opt.epoch": [3]}}, "Did you mean 'epochs'?"),
        ({"grid": {"init_rand_seed": [3]}}, "Use seeds instead"),
        ({"folds": 1}, "folds"),
        ({"folds": 10_001}, "the limit is 10000"),
        ({"folds": 5}, "Ask for fewer folds"),
        ({"folds": 2, "variants": {"a": {}, "b": {"train_split": "validation"}}}, "cannot share folds"),
        ({"folds": 2, "set": {"test_cfg.ext_score_file": "toy.yaml"}}, "Set it to null"),
        ({"group_by": {"pattern": "."}}, "Add `folds"),
        ({"folds": 2, "group_by": {"column": "person"}}, "a table and a column"),
        ({"folds": 2, "group_by": {"pattern": "("}}, "no regular expression"),
        ({"folds": 2, "group_by": {"pattern": "^zz"}}, "is not found in the id"),
        ({"config": None}, "it names no data"),
        ({"datasets": {"a": {"opt.epochs": 1}}}, "this needs a config"),
        ({"datasets": {"a": "toy.yaml", "b": "toy.yaml"}}, "would count twice"),
        ({"datasets": {"a": "toy.yaml", "b": "thumos_i3d"}}, "give --data"),
        ({"variants": {"a": {}, "b": {"val_split": "tset"}}}, "tset"),
        ({"columns": ["mAp"]}, "Did you mean 'mAP'?"),
        ({"columns": ["mAP@0.95"]}, "no data set is scored at tIoU 0.95"),
    ],
)
def test_a_fault_is_named_before_anything_trains(write_study, cli, jobs_done, content, message):
    status, _, error = cli("study", write_study(**content), "--out", "out", "--devices", "cpu")
    assert (status, jobs_done) == (1, [])
    assert message in error


@pytest.mark.parametrize(("device", "message"), [("gpu", "unknown device"), ("cuda:99", "no such GPU")])
def test_wrong_devices(write_study, cli, device, message):
    status, _, error = cli("study", write_study(), "--devices", device)
    assert status == 1 and message in error
