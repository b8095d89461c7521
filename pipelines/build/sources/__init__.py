"""One module for each source. Its name is the option's, and its first line the option's help."""
