"""The scikit-learn interface: validate, call a solver, set attributes."""
