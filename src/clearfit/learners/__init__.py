"""The kinds of model that a table can be fitted with."""
