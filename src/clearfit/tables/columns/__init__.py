"""What a column holds: numbers, dates, levels or text."""
