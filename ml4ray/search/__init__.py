"""Studies, spaces and the budget ledger: plain Python that needs no running Ray."""
