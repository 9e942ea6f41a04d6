"""SMILES as counts of substructures beside properties of the whole molecule, through RDKit."""

import hashlib
import re
import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from scipy import sparse

from nucal.arrays import Array, Matrix
from nucal.features.treatments.base import Fallible
from nucal.messages import listing, optional_module
from nucal.tables import cells
from nucal.tables.cache import cached
from nucal.tables.cells import Column

RADIUS = 2
BITS = 2048
_RECIPE = 1  # Raise this when a molecule would give another record, to retire old caches.
_STEREO = re.compile(r"[@/\\]")
_SCALING_ROWS = 500
_MOST_DEVIATIONS = 4
# Together the descriptors weigh about as much as the fingerprint of a drug. logP counts double.
_WEIGHT = 2**0.5
_TYPICAL_LENGTH = 10.0

_CALCULATED = {
    "weight": "CalcExactMolWt",
    "polar surface": "CalcTPSA",
    "donors": "CalcNumHBD",
    "acceptors": "CalcNumHBA",
    "rotatable bonds": "CalcNumRotatableBonds",
    "aromatic rings": "CalcNumAromaticRings",
    "aliphatic rings": "CalcNumAliphaticRings",
    "aromatic heterocycles": "CalcNumAromaticHeterocycles",
    "sp3 carbons": "CalcFractionCSP3",
    "heteroatoms": "CalcNumHeteroatoms",
    "amides": "CalcNumAmideBonds",
}
_COUNTED = {
    "basic amines": "[NX3;!$(N-[!#6;!#1]);!$(N-a);!$(N-C=*);!$(N-C#*)]",
    "acids": "[$([OH][C,S,P]=O),$([nH]1nnnc1),$([nH]1nncn1)]",
    "halogens": "[F,Cl,Br,I]",
    "aromatic nitrogens": "n",
}
DESCRIPTORS = ("logP", "refractivity", *_CALCULATED, *_COUNTED)
# Between them, these have the groups on whose treatment versions of RDKit could differ.
_PROBES = (
    "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
    "CCCc1nn(C)c2c(=O)[nH]c(nc12)-c1cc(ccc1OCC)S(=O)(=O)N1CCN(C)CC1",
    "CC1(C)S[C@@H]2[C@H](NC(=O)[C@H](N)c3ccc(O)cc3)C(=O)N2[C@H]1C(=O)[O-].[Na+]",
    "CN/C(=C\\[N+](=O)[O-])NCCSCc1ccc(CN(C)C)o1",
    "N#Cc1cc(C(F)(F)F)c(Cl)cc1NC(=O)Nc1nc(cs1)C#CP(=O)(O)OC1CC2CCC1C2",
)
# Those that may be larger than their drug.
_COUNTER_IONS = {
    "tosylate": "Cc1ccc(cc1)S(=O)(=O)O",
    "besylate": "c1ccccc1S(=O)(=O)O",
    "mesylate": "CS(=O)(=O)O",
    "trifluoroacetate": "FC(F)(F)C(=O)O",
    "oxalate": "OC(=O)C(=O)O",
    "maleate, fumarate, succinate": "OC(=O)C~CC(=O)O",
    "tartrate": "OC(=O)C(O)C(O)C(=O)O",
    "citrate": "OC(=O)CC(O)(CC(=O)O)C(=O)O",
    "gluconate": "OCC(O)C(O)C(O)C(O)C(=O)O",
    "pamoate": "OC(=O)c1cc2ccccc2c(c1O)Cc1c(O)c(cc2ccccc12)C(=O)O",
    "meglumine": "CNCC(O)C(O)C(O)C(O)CO",
    "dicyclohexylamine": "C1CCCCC1NC1CCCCC1",
}


@dataclass(frozen=True, eq=False)
class Molecule(Fallible):
    """Square roots of Morgan counts, then standardised descriptors: one row for the Tanimoto kernel."""

    means: Array
    deviations: Array
    scale: float = 1.0
    # The version of RDKit at the fit, and what it made of each of `_PROBES`. Early saved models have none.
    rdkit: str = ""
    probes: dict[str, Array] | None = None

    kind = "molecule"
    is_sparse = True
    most_rows = 2**10
    row_values = 64 + len(DESCRIPTORS)

    @classmethod
    def of(cls, name: str, sample: Column) -> "Molecule":
        records = filter(None, _records(cells.strings(cells.spread(sample, _SCALING_ROWS))))
        values = np.array([descriptors for descriptors, _ in records] or [np.zeros(len(DESCRIPTORS))])
        deviations = values.std(axis=0)
        deviations = np.where(deviations > 1e-6, deviations, 1)
        return cls(name, values.mean(axis=0), deviations, rdkit=_version(), probes=_probed(_PROBES))

    def drift(self) -> list[str]:
        """Return a warning if the RDKit at hand gives the probes other features than they had."""
        if not self.probes:
            return []
        then, now = (np.array(list(found.values())) for found in (self.probes, _probed(self.probes)))
        is_changed = ~np.isclose(then, now, rtol=1e-6).all(axis=0)
        changed = np.array([*DESCRIPTORS, "substructures"])[is_changed].tolist()
        warning = (
            f"RDKit {_version()} describes molecules differently from RDKit {self.rdkit}, with which the "
            f"model was fitted, in {listing(changed)}. Answers may be off by more than their intervals say. "
            "Install that version, or fit the model again."
        )
        return [warning] * bool(changed)

    def beside_others(self) -> Self:
        """Shrink the rows, so that the molecule counts about as much as one other column."""
        return replace(self, scale=1 / _TYPICAL_LENGTH)

    def features(self, column: Column, first_row: int) -> Matrix:
        rows = np.zeros((len(column), BITS + len(DESCRIPTORS) + 1), np.float32)
        for row, record in zip(rows, _records(cells.strings(column)), strict=True):
            if record:
                descriptors, (bits, counts) = record
                scores = (descriptors - self.means) / self.deviations
                scores = scores.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
                # Rounded, since sums over atoms depend in their last digits on how the SMILES is written.
                row[bits], row[BITS:-1] = np.sqrt(counts), _WEIGHT * scores.round(4)
            else:
                row[-1] = 1
        rows[:, BITS] *= 2
        return sparse.csr_array(rows) * self.scale

    def fault(self, cell: Any) -> str | None:
        return None if _parent(str(cell)) else repr(str(cell).strip()[:60])

    def feature_names(self) -> list[str]:
        named = [f"{self.name}:{name}" for name in (*DESCRIPTORS, "unreadable")]
        return [*(f"{self.name}[{bit}]" for bit in range(BITS)), *named]

    def detail(self) -> str:
        return f"Morgan counts of radius {RADIUS} and {len(DESCRIPTORS)} descriptors, without salts"


def _version() -> str:
    return str(_rdkit("rdBase").rdkitVersion)


def _probed(texts: Collection[str]) -> dict[str, Array]:
    """Return each molecule's descriptors, and a checksum of its substructures."""
    found = (np.append(descriptors, zlib.crc32(counts) % 10**5) for descriptors, counts in _records(texts))
    return dict(zip(texts, found, strict=True))


def _records(texts: Collection[str]) -> list[Any]:
    """Return each molecule's descriptors, and its bits over their counts; or nothing for a bad one."""
    keys = [hashlib.sha256(text.encode()).digest()[:16] for text in texts]
    packed = cached(f"molecules-{_RECIPE}-{_version()}", keys, list(texts), lambda new: map(_packed, new))
    return [record and _unpacked(record) for record in packed]


def _unpacked(record: bytes) -> tuple[Array, Array]:
    descriptors = np.frombuffer(record, "<f8", len(DESCRIPTORS))
    return descriptors, np.frombuffer(record, "<u2", offset=descriptors.nbytes).reshape(2, -1)


def _packed(smiles: str) -> bytes:
    if (molecule := _parent(smiles)) is None:
        return b""
    module = _rdkit("Chem.rdMolDescriptors")
    calculated = [getattr(module, function)(molecule) for function in _CALCULATED.values()]
    counted = [len(molecule.GetSubstructMatches(_pattern(smarts))) for smarts in _COUNTED.values()]
    descriptors = np.nan_to_num([*module.CalcCrippenDescriptors(molecule), *calculated, *counted])
    counts = _morgan().GetCountFingerprintAsNumPy(molecule)
    # Morgan's chirality misses cis and trans across a ring, so a stereoisomer is a substructure of its own.
    if _STEREO.search(smiles) and _STEREO.search(canonical := _rdkit("Chem").MolToSmiles(molecule)):
        counts[zlib.crc32(canonical.encode()) % BITS] += 1
    bits = np.flatnonzero(counts)
    return descriptors.astype("<f8").tobytes() + np.array([bits, counts[bits]]).astype("<u2").tobytes()


def _parent(smiles: str) -> Any:
    """Return the neutral form of the main fragment, or None if the text is no molecule."""
    text = smiles.strip()
    # RDKit drops characters that are not ASCII, and would read the rest as another molecule.
    if not text or not text.split()[0].isascii():
        return None
    chemistry, standard = _rdkit("Chem"), _rdkit("Chem.MolStandardize.rdMolStandardize")
    with _rdkit("rdBase").BlockLogs():
        molecule = chemistry.MolFromSmiles(text)
        if molecule is None or not re.search(r"\.|[+-]\d*(:\d+)?\]|Li|Na|K", text):
            return molecule
        if molecule.HasSubstructMatch(_pattern("[Li,Na,K]-[N,O,S]")):  # A salt that is drawn with a bond.
            molecule = standard.MetalDisconnector().Disconnect(molecule)
        uncharge = standard.Uncharger().uncharge
        fragments = chemistry.GetMolFrags(molecule, asMols=True)
        parts = [chemistry.MolToSmiles(uncharge(fragment)) for fragment in fragments]
        neutral = filter(None, map(chemistry.MolFromSmiles, sorted(parts)))
        return max(neutral, key=_claim_to_be_parent, default=molecule)


def _claim_to_be_parent(fragment: Any) -> tuple[bool, bool, int]:
    """Rank organic fragments first, then those that are no common counter-ion, then the large."""
    atoms = fragment.GetNumHeavyAtoms()
    ions = map(_pattern, _COUNTER_IONS.values())
    is_ion = any(ion.GetNumAtoms() == atoms and fragment.HasSubstructMatch(ion) for ion in ions)
    return fragment.HasSubstructMatch(_pattern("[#6]")), not is_ion, atoms


@cache
def _morgan() -> Any:
    generators = _rdkit("Chem.rdFingerprintGenerator")
    return generators.GetMorganGenerator(radius=RADIUS, fpSize=BITS, includeChirality=True)


@cache
def _pattern(smarts: str) -> Any:
    return _rdkit("Chem").MolFromSmarts(smarts)


@cache
def _rdkit(module: str) -> Any:
    return optional_module(f"rdkit.{module}", needed_for="--smiles", extra="smiles")
