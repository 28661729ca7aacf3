"""Many tasks from one file, each a dry run that yields a result line and a patch."""
