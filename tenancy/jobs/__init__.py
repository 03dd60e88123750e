"""Work that must survive the death of the process doing it."""
