import pytest

from harness import call, git


@pytest.fixture
def sh(agent):
    """Play shell commands, or other steps, and return what the model is told of each."""

    def play(*steps, **options):
        calls = [call("shell", command=step) if isinstance(step, str) else step for step in steps]
        return agent.play(*calls, **options)

    return play


@pytest.fixture
def conflict(repo):
    """`main` and `side` change README.md in different ways, and `side` adds a file."""
    git(repo, "checkout", "-qb", "side")
    (repo / "README.md").write_text("side\n")
    (repo / "extra").write_text("extra\n")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "side")
    git(repo, "checkout", "-q", "main")
    (repo / "README.md").write_text("main\n")
    git(repo, "commit", "-qam", "main")
