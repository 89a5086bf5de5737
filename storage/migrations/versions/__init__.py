"""One file per format of the store, named after its four-digit revision."""
