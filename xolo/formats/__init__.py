"""One spelling of dates for every page and language: it sorts, and nobody misreads its month."""

DATE_FORMAT = "Y-m-d"
DATETIME_FORMAT = "Y-m-d H:i:s"
