"""From files to `Faces`, and from their labels to a `Split`."""
