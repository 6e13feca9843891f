"""Logistic regression: the objective, the steps that lower it, and the solvers made of them."""
