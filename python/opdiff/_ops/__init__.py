"""The operator catalogue, a module per family. Every module here is loaded."""
