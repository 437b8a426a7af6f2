"""Reading and writing files: images, tables, the cache."""
