"""The logic of the workflows in .github, which docs/releasing.md describes."""
