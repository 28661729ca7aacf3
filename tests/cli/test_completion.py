import shutil

import pytest

from harness import need

COMPLETE = {
    "bash": 'eval "$(synapse completion bash)"; read -ra COMP_WORDS <<<"$LINE"; '
    "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _synapse_completion synapse; echo $COMPREPLY",
    "zsh": 'compdef() { :; }; _arguments() { echo "$@"; }; eval "$(synapse completion zsh)"; '
    "words=(${=LINE}); CURRENT=$#words; _synapse_completion",
    "fish": 'synapse completion fish | source; complete --do-complete "$LINE"',
}


@pytest.mark.parametrize("shell", COMPLETE)
def test_commands_and_flags_are_completed(synapse, model, shell):
    need(shutil.which(shell), f"{shell} is not installed")
    synapse.put_on_path()
    synapse.command = [shell, "-c", COMPLETE[shell]]
    for line, word in (("synapse provider mo", "models"), ("synapse exec --yo", "--yolo")):
        synapse.env["LINE"] = line
        assert word in synapse.ok().stdout
    assert model.requests == []
