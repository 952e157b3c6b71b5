"""Metrics, and what is chosen by them: cuts, temperatures and the best constant."""
