"""Files of rows. These modules import pyarrow, so callers import them on first use."""
