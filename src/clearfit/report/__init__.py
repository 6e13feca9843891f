"""Plots and the HTML page, drawn from plain records.

Measurements become records, records become chart descriptions, and a description is drawn either
as HTML for the page or on a Matplotlib axis.
"""
