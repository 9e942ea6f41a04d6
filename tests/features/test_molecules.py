"""Molecules as features, and rows that are no molecules."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from rdkit import Chem
from rdkit.Chem import Crippen, rdFingerprintGenerator

import nucal
from nucal import Encoder, InputError
from nucal.features.encoded import encode
from nucal.features.inputs import encode_target
from nucal.features.options import EncodeOptions
from nucal.messages import TableWarning

CASES = Path(__file__).parents[1] / "cases"
DRUGS = ["CCO", "c1ccccc1O", "CC(=O)Oc1ccccc1C(=O)O", "CCCCCCCCN", "Cn1cnc2c1c(=O)n(C)c(=O)n2C"]
SOME_BAD = pd.DataFrame({"mol": ["CCO", "C1CC", "CC", None, "CCé", "CCN"]})


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUCAL_CACHE", str(tmp_path / "cache"))


def features(smiles):
    return Encoder(smiles="mol").fit_transform(pd.DataFrame({"mol": smiles})).toarray()


def test_a_molecule_is_its_root_counts_and_standardised_descriptors():
    encoder = Encoder(smiles="mol")
    X = encoder.fit_transform(pd.DataFrame({"mol": DRUGS, "mass": range(5)})).toarray()
    molecules = [Chem.MolFromSmiles(text) for text in DRUGS]
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048, includeChirality=True)
    counts = [generator.GetCountFingerprintAsNumPy(molecule) for molecule in molecules]
    np.testing.assert_allclose(X[:, :2048] ** 2, counts, rtol=1e-6)
    logp = np.array([Crippen.MolLogP(molecule) for molecule in molecules])
    place = encoder.get_feature_names_out().tolist().index("mol:logP")
    np.testing.assert_allclose(X[:, place], 8**0.5 * (logp - logp.mean()) / logp.std(), atol=1e-3)
    encoded = encode(pd.DataFrame({"mol": DRUGS}), options=EncodeOptions(smiles="mol"))
    assert encoded.kernel == nucal.kernels.Tanimoto()


def test_a_later_round_parses_no_molecule_again(monkeypatch):
    first = features(DRUGS)
    monkeypatch.delattr(Chem, "MolFromSmiles")
    np.testing.assert_array_equal(features(DRUGS), first)


def test_stereoisomers_differ_and_a_salt_is_its_base():
    X = features(pd.read_csv(CASES / "stereo_salts.csv").smiles)
    assert [bool((X[i] == X[i + 1]).all()) for i in range(0, 10, 2)] == [False, False, True, True, True]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("CC(=O)Oc1ccccc1C(=O)O", "OC(=O)C1=CC=CC=C1OC(C)=O aspirin", True),
        ("C[C@H](N)C(=O)O", "[O-]C(=O)[C@@H]([NH3+])C.O", True),
        ("CCN", "CC[NH3+].Cc1ccc(S(=O)(=O)[O-])cc1", True),
        ("OC(=O)c1ccccc1", "[Na]OC(=O)c1ccccc1", True),
        ("C[N+](C)(C)CCO", "C[N+](C)(C)CCO.[Cl-]", True),
        ("CCCCCCCCN", "CCCCCCCCN.C[C@H](O)C(=O)O", True),
        ("C[C@H]1CC[C@H](O)CC1", "C[C@H]1CC[C@@H](O)CC1", False),
        ("C[C@H](N)C(=O)O.Cl", "C[C@@H](N)C(=O)O.Cl", False),
        ("CCCCCCCCCC", "CCCCCCCCCCC", False),
    ],
)
def test_rows_are_equal_just_when_their_parent_molecules_are(one, other, same):
    X = features([one, other, *DRUGS])
    assert (X[0] == X[1]).all() == same


def test_a_named_column_has_about_as_much_say_as_the_molecule():
    frame = pd.DataFrame({"mol": DRUGS, "kelvin": [280, 290, 300, 310, 320]})
    encoded = encode(frame, options=EncodeOptions(smiles="mol", numeric="kelvin"))
    spread = encoded.pool.take(np.arange(5)).toarray().var(axis=0)
    assert 0.3 < spread[:-1].sum() / spread[-1] < 3


def test_rows_that_are_no_molecules_are_named(capfd):
    with pytest.raises(InputError, match=r"row 1, 3, 4 .*'C1CC', '', 'CCé'.*skip_bad_rows=True"):
        Encoder(smiles="mol").fit_transform(SOME_BAD)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("frame", [SOME_BAD, dd.from_pandas(SOME_BAD, npartitions=3)], ids=["pandas", "dask"])
def test_skipped_rows_keep_their_places_and_are_like_no_good_row(frame):
    with pytest.warns(TableWarning, match=r"row 1, 3, 4 .*3 rows will be left out"):
        encoded = encode(frame, options=EncodeOptions(smiles="mol", skip_bad_rows=True))
    assert encoded.skipped.tolist() == [1, 3, 4]
    X = encoded.pool.take(np.arange(6))
    assert not encoded.kernel(X[[1, 3, 4]], X[[0, 2, 5]]).any()
    np.testing.assert_array_equal(X[[0, 2, 5]].toarray(), features(["CCO", "CC", "CCN"]))
    with pytest.warns(TableWarning, match="row 0 "):
        other = encode_target(encoded, pd.DataFrame({"mol": ["?", "CCC"]}))
    assert encoded.plan.skipped(other).tolist() == [0]


def test_bad_rows_of_several_columns_are_named_together():
    frame = pd.DataFrame({"acid": ["CC(=O)O", "tea", "OC=O"], "base": ["CN", "CCN", "C1CC"]})
    with pytest.raises(InputError, match=r"'acid' or .* 'base' at row 1, 2 .*: 'tea', 'C1CC'"):
        Encoder(smiles=["acid", "base"]).fit_transform(frame)


def test_only_candidates_have_to_be_molecules():
    options = EncodeOptions(smiles="mol")
    with pytest.warns(TableWarning, match="left out"):
        assert encode(SOME_BAD, options=options, candidates=np.array([0, 2])).skipped.tolist() == [1, 3, 4]
    with pytest.raises(InputError, match=r"at row 3 \("):
        encode(SOME_BAD, options=options, candidates=np.array([0, 3]))


def test_a_column_with_no_molecule_is_refused_even_when_skipping():
    with pytest.raises(InputError, match="every row"):
        Encoder(smiles="mol", skip_bad_rows=True).fit_transform(pd.DataFrame({"mol": ["aspirin", "tea"]}))
