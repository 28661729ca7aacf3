"""Safe access to the user's files: no link is followed out, and no repository code is run."""
