"""File formats. Each cuts a file into blocks of rows, whose columns a source asks for by name."""
