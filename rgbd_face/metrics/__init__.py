"""Figures of merit, derived from saved scores."""
