"""Tables in time: a trend and a season that carry on past the training rows."""
