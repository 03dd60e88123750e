"""MySQL and MariaDB, which clone to each other."""
