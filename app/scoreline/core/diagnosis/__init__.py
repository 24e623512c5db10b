"""Where a model fails: weak slices, gaps between groups, confusions and mistakes."""
