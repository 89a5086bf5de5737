"""The monitor file, the stages of a run, and the Prefect flow around them."""
