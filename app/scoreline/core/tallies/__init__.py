"""The former path of these names, until their importers have moved."""
