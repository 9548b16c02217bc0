"""History matching in memory: cuts, regions and waves."""
