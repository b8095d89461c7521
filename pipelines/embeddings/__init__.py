"""Feature sets made from a dataset's text by a language model."""
