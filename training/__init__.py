"""How the built-in judge's heads are made. `python -m training` rebuilds them."""
