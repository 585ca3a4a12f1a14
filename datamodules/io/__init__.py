"""Reading and writing files: tables, dates, archives and the cache."""
