"""git in the model's shell.

Commands work on a private git directory, and the user's own is never writable to them. After a
command, what it changed there is read as untrusted data, checked, and carried back.

- `directory`, `fill` and `config`: the private directory, and filling it from the user's.
- `state`: what a git directory holds, as plain values.
- `export`: reading the private state and objects, by running git inside the sandbox.
- `incoming`: receiving objects on the host.
- `update`: what must change in the user's repository, and changing it.
- `checks`: what may not be carried back.
- `stashes`: keeping the stashes that commands leave.
- `transfer`: one change on its way, through `incoming`, `checks` and `update`.
- `sync`: when each of these steps is taken.
"""
