"""SQLite: a server is a folder, and a database is a file in it."""
