"""A live move: the source's binary log, filtered by the mover and replayed on the target."""
