"""A prompt at which a bare goal is a query. A command that fails changes nothing."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from hplp.languages.program import Reading
from hplp.languages.source import FORMATS, Source, language_of, read_model
from hplp.questions import assignments, bounding, sampling
from hplp.questions.grounding import Grounder, Question
from hplp.questions.jobs import Job, Options, job_for
from hplp_solver.budget import Stopped
from hplp_solver.errors import HplpError, ModelError

COMMANDS = {  # With what follows each; brackets if it may be left out.
    "query": ("[GOAL]", "bound a goal or a value, as the bare goal does; alone, the file's own"),
    "expect": ("EXPRESSION", "bound a mean"),
    "sample": ("[GOAL]", "estimate by sampling"),
    "mpe": ("[GOAL]", "the likeliest explanation of the evidence"),
    "map": ("[GOAL, ...]", "the likeliest values of these"),
    "observe": ("GOAL", "add evidence"),
    "add": ("CLAUSE", "add to the model; a clause with :-, :: or ~ needs no `add`"),
    "retract": ("[TEXT]", "take back an observation or a clause: that one, the last, or `all`"),
    "listing": ("", "show what has been observed and added"),
    "consult": ("FILE", "add a file; to an empty model, one of any language"),
    "reload": ("", "read the files again, keeping what has been observed and added"),
    "help": ("", "show this list"),
    "quit": ("", "leave, as Ctrl-D does; Ctrl-C only stops the command that is running"),
}
ALIASES = {"obs": "observe", "evidence": "observe", "assert": "add", "assertz": "add"}
ALIASES |= {"exit": "quit", "halt": "quit", "?": "help"}
CALLS = ("query", "evidence", "observe", "assert", "assertz", "retract", "consult")  # As query(a).
WORD = re.compile(r"(\w+|\?)(?:\s*\((.*)\)|\s+(?![-+*/<>=~,;]\s|[<>=~]|is\s)(.*))?", re.DOTALL)
CLAUSE = re.compile(r":-|:=|::|~(?!=)|^(random|fixed|type|distinct|origin|#\w+)\s")
HISTORY = "~/.hplp_history"
CHECK_SECONDS = 2  # For finding that an observation is impossible.


class State(NamedTuple):
    source: Source
    typed: tuple[tuple[bool, str], ...] = ()  # Whether each is evidence, or else a clause.


class Shell:
    _grounder: Grounder

    def __init__(
        self,
        source: Source,
        given: Iterable[str],
        options: Options,
        show: Callable[[Any], None] = print,
    ) -> None:
        self._options, self._show, self.mistakes = options, show, 0
        self._adopt(State(source, tuple((True, goal) for goal in given)))

    def run(self, lines: Iterable[str] | None = None) -> None:
        """By default the commands come from the terminal, or else from standard input."""
        if lines is None:
            lines = self._prompts() if sys.stdin.isatty() else sys.stdin
        for line in lines:
            try:
                if not self.execute(line):
                    return
            except HplpError as error:
                self.mistakes += 1
                print(error, file=sys.stderr)
            except (KeyboardInterrupt, Stopped, MemoryError) as stop:
                print(f"stopped ({str(stop) or 'interrupted'})", file=sys.stderr)
                self._grounder = Grounder(self._grounder.source)  # It may be half way through.
            sys.stdout.flush()

    def _prompts(self) -> Iterator[str]:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.completion import WordCompleter
        from prompt_toolkit.history import FileHistory

        def words() -> list[str]:
            source = self._grounder.source
            text = " ".join(str(text) for text, _ in ((source.text, ""), *source.included))
            return sorted({*COMMANDS, *re.findall(r"[^\W\d_]\w+", re.sub(r"(%|//).*", "", text))})

        completer = WordCompleter(words, pattern=re.compile(r"\w+"))
        path = os.path.expanduser(HISTORY)
        writable = os.access(path if os.path.exists(path) else os.path.dirname(path), os.W_OK)
        history = FileHistory(path) if writable else None
        session = PromptSession[str](
            "?- ", history=history, completer=completer, complete_while_typing=False
        )
        print("Type a goal, or `help`.")
        with suppress(EOFError):
            while True:
                with suppress(KeyboardInterrupt):
                    yield session.prompt()

    def execute(self, line: str) -> bool:
        """Whether to go on."""
        text = line.strip().removeprefix("?-").strip().removesuffix(";").removesuffix(".").strip()
        if not text or text.startswith(("%", "//")):
            return True
        command, rest = self._parse(text)
        source, typed = self._state
        match command:
            case "quit":
                return False
            case "help":
                for name, (usage, purpose) in COMMANDS.items():
                    print(f"{f'{name} {usage}':20}{purpose}")
            case "listing":
                for seen, own in typed:
                    print("observe" if seen else "add", own)
            case "observe" | "add":
                self._adopt(State(source, (*typed, (command == "observe", rest))))
            case "retract":
                self._adopt(State(source, _without(typed, rest)))
            case "consult":
                path = rest.strip("'\"")
                new = source.adding(include=path)
                if not (source.text or source.included):
                    new = replace(
                        source, text=read_model(path), file=path, language=language_of(path)
                    )
                self._adopt(State(new, typed))
            case "reload":
                included = tuple((read_model(file), file) for _, file in source.included)
                new = replace(source, text=read_model(source.file), included=included)
                self._adopt(State(new, typed), afresh=True)
            case _:
                with job_for(self._options) as job:
                    self._answer(command, rest, job)
        return True

    def _parse(self, text: str) -> tuple[str, str]:
        if match := WORD.fullmatch(text):
            command, rest = ALIASES.get(match[1], match[1]), (match[2] or match[3] or "").strip()
            spaced = text[match.end(1) :][:1].isspace()
            if (
                match[2]
                and match[1] == "evidence"
                and (own := re.fullmatch(r"(.*),\s*(true|false)", rest))
            ):
                return command, own[1] if own[2] == "true" else f"\\+ ({own[1]})"
            if command in COMMANDS and (not match[2] or spaced or match[1] in CALLS):
                usage = COMMANDS[command][0]
                if usage[:1].isalpha() and not rest:
                    raise ModelError(f"{command} needs more", hint=f"write {command} {usage}")
                if usage or not rest:
                    return command, text[match.end(1) :].strip() if spaced else rest
        return "add" if CLAUSE.search(text) else "query", text

    def _adopt(self, state: State, afresh: bool = False) -> None:
        source, typed = state
        language = "pl" if source.language in FORMATS else source.language
        end = ";" if "blog" in language else "."
        clauses = tuple((text + end, f"<typed>.{language}") for seen, text in typed if not seen)
        source = replace(source, included=source.included + clauses)
        kept = getattr(self, "_grounder", None)
        grounder = kept if kept and kept.source == source and not afresh else Grounder(source)
        given = tuple(text for seen, text in typed if seen)
        if given or clauses:
            with job_for({"timeout": CHECK_SECONDS}) as job:
                truth = () if language == "pclp" else ("true",)
                bounding.settle(grounder, Question(truth, given, "goal"), job)
        self._state, self._grounder, self._given = state, grounder, given

    def _answer(self, command: str, text: str, job: Job) -> None:
        goals = _split(text) if command == "map" else (text,)
        reading: Reading = "number" if command == "expect" else "either"
        question, grounder = Question(goals if text else None, self._given, reading), self._grounder
        steps: Iterable[Any]
        if command == "sample":
            steps = [sampling.estimate(grounder, question, job, sampling.Sampling())]
        elif command in ("mpe", "map"):
            steps = assignments.likeliest(grounder, question, job, 1, command == "mpe")
        else:
            steps = bounding.narrow(grounder, question, job, command == "expect")
        latest = None
        try:
            for latest in steps:  # noqa: B007
                pass
        except KeyboardInterrupt:
            if latest is not None:
                self._show(latest)  # Its bounds hold.
            raise
        self._show(latest)


def _without(typed: tuple[tuple[bool, str], ...], text: str) -> tuple[tuple[bool, str], ...]:
    bare = "".join(text.split())
    spelt = (i for i, (_, own) in enumerate(typed) if bare in ("", "".join(own.split())))
    if (place := max(spelt, default=None)) is not None:
        return typed[:place] + typed[place + 1 :]
    if text == "all":
        return ()
    hint = "`listing` shows what can be; edit the file and `reload` to change its own"
    raise ModelError(
        f"{text or 'nothing'} was {'not ' * bool(text)}observed or added here", hint=hint
    )


def _split(text: str) -> tuple[str, ...]:
    """At the commas outside brackets."""
    goals, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            goals.append("")
        else:
            goals[-1] += character
    return tuple(map(str.strip, goals))
