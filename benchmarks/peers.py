"""Synapse beside its peers, on a model that replies at once."""

from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.agents import AGENTS, Agent, Codex, Mini, Synapse
from benchmarks.lab import Memory, Samples, interleaved, row, watch_memory

COMMANDS = 30


class Priced(Synapse):
    """Its model is on the price list, which must then be loaded."""

    def set_up(self):
        command = super().set_up()
        self.env["SYNAPSE_MODEL"] = "gpt-4o"
        return command


def one_turn(agent: Agent) -> float:
    return agent.play().whole


def tool_turn(agent: Agent) -> float:
    return median(agent.echoes(COMMANDS).turns)


def one_command(agent: Agent) -> float:
    return agent.echoes(1).whole


def memory(agent: Agent) -> Memory:
    agent.model.script(agent.answer())
    peak = watch_memory(process := agent.start())
    agent.finish(process)
    return peak


def extends(earlier: dict, later: dict) -> bool:
    """Whether all that a provider caches has only been added to."""
    name = "messages" if "messages" in earlier else "input"
    is_same = all(earlier.get(key) == later.get(key) for key in ("tools", "instructions"))
    return is_same and later[name][: len(earlier[name])] == earlier[name]


def measure(folder: Path):
    agents = {kind: kind(folder / kind.name) for kind in AGENTS}

    priced = Priced(folder / "priced")

    def of_each(rounds: int, trial, *more: Agent) -> dict[type, Samples]:
        everyone = (*agents.values(), *more)
        return interleaved(rounds, {type(each): partial(trial, each) for each in everyone})

    def compared(title: str, found: dict[type, Samples], form: str, peer: type, most=None):
        for ours in (kind for kind in (Synapse, Priced) if kind in found):
            *_, ratio, target = row(title, "", found[ours] / found[peer], most)
            others = (f"{found[kind]:{form}}" if ours is Synapse else "" for kind in AGENTS[1:])
            name = title if ours is Synapse else "The same, with a model on the price list"
            yield name, f"{found[ours]:{form}}", *others, f"{ratio} {peer.name}", target

    yield "Measure", *(kind.name for kind in AGENTS), "Ratio", "Target"
    yield from compared("One-turn run, ms", of_each(15, one_turn, priced), ",.0f", Codex, 1)
    yield from compared("Run with one command, ms", of_each(5, one_command), ",.0f", Codex)
    yield from compared("Median tool turn, ms", of_each(5, tool_turn), ".1f", Mini, 0.75)
    requests = [list(agent.model.requests) for agent in agents.values()]

    peaks = of_each(3, memory, priced)
    largest = {kind: found.of(lambda peak: peak.largest) for kind, found in peaks.items()}
    together = {kind: found.of(lambda peak: peak.together) for kind, found in peaks.items()}
    yield from compared("Peak memory, largest process, MiB", largest, ".0f", Codex, 0.5)
    yield from compared("Peak memory, all processes, MiB", together, ".0f", Codex, 0.5)

    sizes = [len(sent[0].raw) for sent in requests]
    target = f"at most 6,000: {'met' if sizes[0] <= 6000 else '**missed**'}"
    ratio = f"{sizes[0] / sizes[1]:.2f}x {Codex.name}"
    yield "First request, bytes", *(f"{size:,}" for size in sizes), ratio, target
    counts = [sum(extends(a.body, b.body) for a, b in pairwise(sent)) for sent in requests]
    target = f"all: {'met' if counts[0] == COMMANDS else '**missed**'}"
    yield f"Requests that extend the last, of {COMMANDS}", *map(str, counts), "", target
