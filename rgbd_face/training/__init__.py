"""Fitting a recogniser to a data set and evaluating it."""
