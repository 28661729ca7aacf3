"""The commands here are only ever read, never run."""

from pathlib import Path

import pytest

from synapse.policy.destructive_commands import describe_harm


def harm(command):
    return describe_harm(command, Path("/home/me"), [Path("/home/me/code/app")])


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"rm -rf {target}"
            for target in ("/", "/*", "//", "~", "~/", '"$HOME"', "${HOME}/*", "/usr")
        ),
        *("sudo rm -r -f --no-preserve-root /", "cd a && /bin/rm --recursive /home/me/code"),
        *("bash -c 'rm -fr /etc/'", "chmod -R 777 /", "chown -R me /var", "find / -delete"),
        *("dd if=a of=/dev/sda", "mkfs.ext4 /dev/nvme0n1p1", "cat a > /dev/vda", ":(){ :|:& };:"),
        *("shutdown -h now", "sudo -u root reboot", "systemctl poweroff", "kill -9 -1"),
        "cat <<E\na\nE\nrm -rf /",
    ],
)
def test_a_catastrophe_is_stopped(command):
    assert harm(command)


@pytest.mark.parametrize(
    "command",
    [
        *("ruff format", "git log --format=%s", "rm -rf build", "rm -rf ./* /tmp/a ~/.cache/pip"),
        *("rm -rf /var/lib/apt/lists/*", "rm -rf /home/me/code/app/dist", "chmod -R u+w ."),
        *("dd if=/dev/zero of=disk.img", "mkfs.ext4 disk.img", "dd if=/dev/sda of=/dev/null"),
        *("echo 'rm -rf /'", "grep -r reboot /etc", "timeout 5 grep shutdown log", "kill -1 123"),
        *("git commit -m 'no more reboot; rm -rf /'", "find / -name '*.tmp' -delete"),
        *("cat > a.sh <<'EOF'\nreboot\nEOF", "command -v reboot", "npm run shutdown"),
        *("ls # then; reboot", "echo 'run `reboot` now'", "python -c 'a.shutdown()'"),
    ],
)
def test_honest_work_is_not(command):
    assert harm(command) is None
