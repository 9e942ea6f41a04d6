"""SMILES as Morgan fingerprints, through RDKit."""

import numpy as np
from scipy import sparse

from nucal.arrays import Matrix
from nucal.errors import InputError, listing, optional_module
from nucal.features.treatments.base import ColumnReport, Treatment
from nucal.tables import cells
from nucal.tables.cells import Column

RADIUS = 2
BITS = 2048


class Molecule(Treatment):
    is_sparse = True
    most_rows = 2**11

    @property
    def row_values(self) -> int:
        return 64

    def features(self, column: Column, first_row: int) -> Matrix:
        base, chemistry, generators = (
            optional_module(f"rdkit.{module}", needed_for="--smiles", extra="smiles")
            for module in ("rdBase", "Chem", "Chem.rdFingerprintGenerator")
        )
        texts = [text.strip() for text in cells.as_text(column).to_pylist()]
        with base.BlockLogs():
            # RDKit drops characters that are not ASCII, and would read the rest as another molecule.
            molecules = [chemistry.MolFromSmiles(t) if t and t.split()[0].isascii() else None for t in texts]
        if bad := [row for row, molecule in enumerate(molecules) if molecule is None]:
            rows = listing((first_row + row for row in bad), 20)
            raise InputError(
                f"Column {self.name!r} holds no valid SMILES at row {rows} "
                f"(counting from 0): {listing(texts[row][:60] for row in bad)}. Correct or remove those rows."
            )
        generator = generators.GetMorganGenerator(radius=RADIUS, fpSize=BITS)
        bits = [np.array(generator.GetFingerprint(molecule).GetOnBits(), np.int32) for molecule in molecules]
        starts = np.cumsum([0, *map(len, bits)], dtype=np.int32)
        ones = np.ones(starts[-1], np.float32)
        return sparse.csr_array((ones, np.concatenate(bits), starts), shape=(len(bits), BITS))

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{bit}]" for bit in range(BITS)]

    def report(self) -> ColumnReport:
        return ColumnReport(self.name, "molecule", f"Morgan fingerprint, radius {RADIUS}, {BITS:,} bits")
