"""The view of linear models, which leads up to the network."""
