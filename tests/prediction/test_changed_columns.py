"""A saved model meets rows whose columns are no longer what they were."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nucal
from nucal.features.treatments import molecules
from nucal.messages import TableWarning

CASES = Path(__file__).parents[1] / "cases"
NOTES = {"the roof leaks badly": -8, "a new kitchen was fitted": 8, "nothing much to report": 0}


def houses(seed, count):
    rng = np.random.default_rng(seed)
    kinds, notes = rng.integers(3, size=count), rng.choice(list(NOTES), count)
    frame = pd.DataFrame(
        {
            "rate": rng.uniform(5, 20, count).round(1),
            "area": np.array(["north", "south", "west"])[kinds],
            "note": [f"{note} at number {rng.integers(99)}" for note in notes],
            "noise": rng.choice(["red", "blue"], count),
        }
    )
    return frame, (2 * frame.rate + 9 * kinds + [NOTES[n] for n in notes] + rng.normal(size=count)).to_numpy()


@pytest.fixture(scope="module", params=["ridge", pytest.param("auto", marks=pytest.mark.slow)])
def models(request, tmp_path_factory):
    (frame, price), folder = houses(0, 150), tmp_path_factory.mktemp("models")
    for name, labels in {"price": price, "class": np.where(price > 34, "dear", "cheap")}.items():
        nucal.predict(frame, range(150), labels, model=request.param).save(folder / name)
    return nucal.load(folder / "price"), nucal.load(folder / "class")


CHANGES = {
    "percent signs": ("rate", lambda cells: cells.astype(str) + "%"),
    "outside the range": ("rate", lambda cells: cells / 100),
    "no value": ("note", lambda cells: ""),
    "unlike any in the pool": ("area", lambda cells: "zone " + cells.str[0]),
    "taken as missing": ("rate", lambda cells: cells.astype(str) + " kg"),
    "one and the same": ("note", lambda cells: "nothing to report"),
    "the same value": ("rate", lambda cells: 12),
    "unlike any": ("note", lambda cells: "крыша течёт"),
}


@pytest.mark.slow
@pytest.mark.parametrize("sign", CHANGES)
def test_a_changed_column_is_named_and_its_rows_are_less_sure(models, sign):
    (frame, price), (name, change) = houses(1, 800), CHANGES[sign]
    changed = frame.assign(**{name: change(frame[name])})
    with pytest.warns(TableWarning, match=f"Column '{name}' has changed: it .*{sign}.* in 800 of 800 rows"):
        measured, classes = (model.predict(changed) for model in models)
    assert measured.unfamiliar.all()
    assert np.mean((measured.interval[:, 0] <= price) & (price <= measured.interval[:, 1])) >= 0.9
    accuracy = np.mean(classes.predictions == np.where(price > 34, "dear", "cheap"))
    assert classes.confidence.mean() < min(accuracy + 0.08, models[1].predict(frame).confidence.mean() - 0.05)
    np.testing.assert_allclose(classes.probabilities.max(axis=1), classes.confidence, rtol=1e-6)
    np.testing.assert_allclose(classes.probabilities.sum(axis=1), 1, rtol=1e-6)


def test_only_the_changed_rows_lose_and_by_as_much_as_the_column_matters(models):
    frame, _ = houses(2, 30)
    before, widths = models[0].predict(frame), {}
    for name in ("area", "noise"):
        with pytest.warns(TableWarning, match=r"in 3 of 30 rows \(from row 0, such as 'other'\)"):
            after = models[0].predict(frame.assign(**{name: ["other"] * 3 + list(frame[name][3:])}))
        np.testing.assert_allclose(after.interval[3:], before.interval[3:])
        widths[name] = after.std[:3].mean()
    assert widths["area"] > 2 * max(widths["noise"], before.std[:3].mean())


@pytest.mark.filterwarnings("error")
def test_fractions_for_percentages_are_told_and_the_reverse_is_read_rightly():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"percent": np.linspace(0, 99.5, 101), "share": rng.permutation(101) / 100})
    model = nucal.predict(frame, range(0, 101, 2), (frame.percent + 30 * frame.share)[::2], model="ridge")
    model.save("m.nucal")
    same = nucal.load("m.nucal").predict(frame.assign(share=[f"{share:.0%}" for share in frame.share]))
    np.testing.assert_allclose(same.predictions, model.predictions)
    with pytest.warns(TableWarning, match="'percent' has changed: it is near zero"):
        nucal.load("m.nucal").predict(frame.assign(percent=frame.percent / 100))


def test_a_code_for_a_gap_is_named(models):
    frame = houses(4, 100)[0]
    with pytest.warns(TableWarning, match="'rate' has changed: it lies far .* in 20 of 100 rows"):
        models[0].predict(frame.assign(rate=frame.rate.where(frame.index >= 20, -999)))


@pytest.mark.filterwarnings("error")
def test_a_batch_may_share_one_of_a_few_values():
    frame = pd.DataFrame({"year": np.arange(60) % 4 + 2020, "size": np.arange(60) * 7 % 31})
    new = frame[frame.year == 2021]
    assert len(nucal.predict(frame, range(60), np.sin(np.arange(60)), model="ridge", on=new)) == 15


@pytest.mark.filterwarnings("ignore::nucal.messages.Note")
def test_plain_lines_stand_for_a_models_only_column():
    frame, price = houses(0, 30)
    result = nucal.predict(frame[["note"]], range(30), price, model="ridge")
    result.save("m.nucal")
    Path("new.txt").write_text("\n".join(frame.note))
    np.testing.assert_allclose(nucal.load("m.nucal").predict("new.txt").predictions, result.predictions)


def test_a_far_value_gets_a_wide_interval_but_not_an_endless_one(models):
    frame = houses(4, 100)[0].assign(rate=np.linspace(30, 120, 100))
    with pytest.warns(TableWarning, match="outside the range"):
        assert models[0].predict(frame).std.max() < 1e5


@pytest.mark.parametrize("model", ["ridge", pytest.param("auto", marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore::nucal.messages.Note")
def test_a_model_that_weighs_guesses_is_less_sure_too(model):
    frame, coins = houses(5, 120)[0], np.random.default_rng(0).random(120)
    truth = np.where(frame.rate > 12, "high", "low")
    frame["guess"] = np.where(coins < 0.7, truth, np.where(truth == "low", "high", "low"))
    nucal.Campaign(frame, pd.Series(truth[:80]), guess="guess").predict(model=model).save("m.nucal")
    with pytest.warns(TableWarning, match="percent signs"):
        changed = nucal.load("m.nucal").predict(frame.assign(rate=frame.rate.astype(str) + "%"))
    assert changed.unfamiliar.all()
    assert changed.confidence.mean() < np.mean(changed.predictions == truth) + 0.15


def test_rows_like_the_pools_raise_no_alarm(models):
    with warnings.catch_warnings(action="error"):
        for seed in range(3, 23):
            models[0].predict(houses(seed, 1 + seed**2 % 40)[0])


def test_blanks_and_new_values_are_no_change_if_the_pool_had_as_many():
    def rows(seed):
        rng = np.random.default_rng(seed)
        size = np.where(rng.random(300) < 0.2, np.nan, rng.normal(size=300))
        return pd.DataFrame({"size": size, "town": [f"town{n}" for n in rng.zipf(1.5, 300)]})

    with warnings.catch_warnings(action="error"):
        assert len(nucal.predict(rows(0), range(40), np.arange(40) % 2, model="ridge", on=rows(1))) == 300


@pytest.mark.parametrize("ending", ["", ".0"])
def test_codes_match_without_their_zeros(run, ending):
    new = pd.read_csv(CASES / "zip_new.csv", dtype=str)
    new.assign(zip=new.zip + ending).to_csv("new.csv", index=False)
    run(f"predict {CASES / 'zip_train.csv'} --labels depot --model ridge --save zip.nucal")
    outcome = run("predict new.csv --load zip.nucal")
    depots = " ".join(row["nucal_prediction"] for row in outcome.rows)
    assert depots == "west west east north north west north north west west west east"
    assert "Warning" not in outcome.err


def test_a_missing_column_is_refused_with_no_flag_that_load_refuses(run, refused):
    run(f"predict {CASES / 'zip_train.csv'} --labels depot --model ridge --save zip.nucal")
    Path("new.csv").write_text("weight\n3.5\n")
    message = refused("predict new.csv --load zip.nucal")
    assert "lacks the column 'zip'" in message
    assert "--" not in message


def test_another_rdkit_is_told_by_the_probes():
    pytest.importorskip("rdkit")
    frame = pd.DataFrame({"mol": ["CCO", "CCN", "c1ccccc1"]})
    encoder = nucal.Encoder(smiles="mol").fit(frame)
    with warnings.catch_warnings(action="error"):
        encoder.transform(frame)
    (treatment,) = encoder._plan.treatments
    next(iter(treatment.probes.values()))[molecules.DESCRIPTORS.index("acceptors")] += 1
    encoder._plan = replace(encoder._plan, treatments=(replace(treatment, rdkit="2024.03.5"),))
    with pytest.warns(TableWarning, match=r"from RDKit 2024\.03\.5, .* in 'acceptors'\."):
        encoder.transform(frame)
