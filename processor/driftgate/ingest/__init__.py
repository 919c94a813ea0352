"""Each way in which spans arrive, and the one path that commits, folds and expires them."""
