"""One AutoGluon model class per family, serving both the trials and the final fit."""
