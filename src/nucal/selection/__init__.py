"""The criteria, the loops that minimise them and the solvers for large pools."""
