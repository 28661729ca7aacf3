"""The entry point for `python -m synapse`."""

import sys

if __name__ == "__main__":
    # `-m` puts the working directory first on the import path, where a repository's own
    # `typer.py` would be imported in place of the real one.
    if not sys.flags.safe_path:
        del sys.path[0]

    from synapse.cli.main import main

    main()
