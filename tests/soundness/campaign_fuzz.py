"""Damages valid files. Each is answered, or refused with a place; nothing else may come out."""

import re
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from campaign_commands import allowing
from campaign_large import Network
from campaign_plants import Plant
from campaign_writers import WRITERS

import hplp

WORK = 30_000
COMMANDS = ["query"] * 3 + ["sample"] * 3 + ["cuts", "importance", "mpe", "map", "explain"]
TOKEN = re.compile(r'<[^<>"]*/>|\d+\.?\d*(?:e-?\d+)?|\w+|\s+|.', re.DOTALL)
NUMBERS = [
    "0", "1", "2", "-1", "0.0", "-0.0", "0.5", "1e30", "1e-30", "1e308", "1e-320", "1e999",
    "1e-999", "1e99999999999", "9" * 30, "9" * 5000, "0." + "0" * 400 + "1", "nan", "inf", "1_0",
    "1,5", "1/0", "0x1F", "0'a", "1.", ".5", "\u0663", "²", "",
]  # fmt: skip
MARKS = [
    *"()[]{}<>,;.:|&%#'\"\\`_ \t\r\n\0\ufeff\u00a0\u2028é表", "/*", "*/", "//", "<!--", "]]>",
    "&#0;", "\\x", "\\u12", "\\xFFFFFFFF\\", "0'", ":-", "t+1", ":t", "true", "[]",
]  # fmt: skip

EVENT_TREE = """<?xml version="1.0" encoding="UTF-8"?>
<opsa-mef>
<define-initiating-event name="Leak" event-tree="Response"/>
<define-event-tree name="Response">
<define-functional-event name="Seal"/><define-functional-event name="Spray"/>
<define-sequence name="Safe"/><define-sequence name="Lost"/>
<define-branch name="Late"><fork functional-event="Spray">
<path state="up"><collect-formula><not><gate name="Top"/></not></collect-formula>
<sequence name="Safe"/></path>
<path state="down"><rule name="Dark"/><collect-formula><gate name="Top"/></collect-formula>
<sequence name="Lost"/></path>
</fork></define-branch>
<initial-state><fork functional-event="Seal">
<path state="up"><collect-expression><float value="0.9"/></collect-expression>
<sequence name="Safe"/></path>
<path state="down"><collect-expression><float value="0.1"/></collect-expression>
<branch name="Late"/></path>
</fork></initial-state>
</define-event-tree>
<define-rule name="Dark"><if><test-functional-event name="Seal" state="down"/>
<set-house-event name="Night"><constant value="true"/></set-house-event></if></define-rule>
<define-substitution name="Once"><hypothesis><event name="A"/></hypothesis>
<target><basic-event name="B"/></target></define-substitution>
<define-fault-tree name="Water">
<define-gate name="Top"><atleast min="2"><event name="A"/><event name="B"/><event name="C"/>
<event name="Left.D"/><house-event name="Night"/></atleast></define-gate>
<define-component name="Left" role="private"><define-basic-event name="D">
<GLM><float value="0.01"/><parameter name="Rate"/><float value="0.1"/><int value="99"/></GLM>
</define-basic-event></define-component>
<define-house-event name="Night"/>
<define-parameter name="Rate" unit="hours-1">
<lognormal-deviate><float value="1e-4"/><float value="3"/><float value="0.95"/></lognormal-deviate>
</define-parameter>
<define-basic-event name="A">
<Weibull><float value="9000"/><float value="2"/><int value="5"/><system-mission-time/></Weibull>
</define-basic-event>
<define-basic-event name="B"><periodic-test><float value="1e-4"/><float value="0.1"/>
<int value="720"/><int value="24"/><system-mission-time/></periodic-test></define-basic-event>
<define-basic-event name="C">
<pow><div><mod><int value="7"/><int value="4"/></mod><pi/></div><int value="3"/></pow>
</define-basic-event>
</define-fault-tree>
</opsa-mef>
"""
SLICES = """pos:0 ~ gaussian(0, 1).
sky(1):0 ~ finite([0.6:rain, 0.4:sun]).
sky(I):t+1 ~ val(S) := sky(I):t ~= S.
pos:t+1 ~ gaussian(M, 0.25) := action(move(D)), current(pos) ~= X, M is X + D.
observation(gps):t+1 ~ gaussian(X, 1) := pos:t+1 ~= X.
ahead:t := pos:t ~= X, X > 0.5, sky(1):t ~= rain.
action(move(1)):1. action(move(-1)):2.
evidence(observation(gps):1 ~= 0.4).
query(ahead:2).
"""
TOKENS = r"""/* A block */ :- op(700, xfx, likes).  % and a line
0.25::'it''s'("a\n\x41\", 0'a, 0x1F, 0b101, 1.5e-3, [H|T], {a, b}) :- H = 1, T = [].
1/3::a likes 'b\tc'; 0.5::b.
v ~ dirichlet([1, 2]). x ~ truncated(normal(mean = 1, sd = 2), 0, inf).
q :- 'it''s'(_, _, _, _, _, _, _), \+ a likes _, (b -> x > 1 ; v ~= [A|_], A < 0.5).
query(q). query(atleast(1, [b, q])).
"""
TABLES = [
    'part,kind,rate\npump_a,pump,0.1\n"valve, inlet",valve,2e-3\n007,TRUE,0.25\n',
    "Parts\n\npart;kind;rate\r\na;pump;0,1\r\nb;;0,25\r\nc;valve;5%\r\n",
    "part\tkind\trate\n1\t2024-01-02\t0.5\n2\t1,000\t.25\n",
]
TABLE_USER = ":- csv_load('parts.csv', part).\nP::down :- part(_, _, P).\nquery(down)."


def damaged(rng, text, kinds=9):
    """The first 6 kinds of damage change only numbers and words."""
    tokens = TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        i, j = (rng.randrange(len(tokens)) for _ in range(2))
        kind, numbers = rng.randrange(kinds), [k for k, x in enumerate(tokens) if x[:1].isdigit()]
        if kind < 3 and numbers:
            tokens[rng.choice(numbers)] = rng.choice(NUMBERS)
        elif kind < 6:  # With a token of its own kind, so that the file still parses.
            words = [k for k, x in enumerate(tokens) if x[:1].isalpha() and k and tokens[k - 1]]
            i = rng.choice(words or [i])
            tokens[i] = rng.choice(
                [tokens[k] for k in words if tokens[k - 1] == tokens[i - 1]] or [""]
            )
        elif kind == 6:
            tokens[i] = rng.choice(MARKS) + rng.choice(["", tokens[i]])
        elif kind == 7:
            tokens[i] = rng.choice(["", tokens[j], tokens[i] * 2, tokens[i] * 3000])
        else:
            tokens[i : i + rng.choice([2, 10, len(tokens)])] = [""]
    return "".join(tokens)


def _restructured(rng, text):
    """Renames, drops, repeats or moves whole elements, so that the XML stays well formed."""
    root = ElementTree.fromstring(text.encode())
    for _ in range(rng.choice([1, 1, 2, 3])):
        parent = rng.choice([element for element in root.iter() if len(element)] or [root])
        child, other = rng.choice(list(parent) or [root]), rng.choice(list(root.iter()))
        copy, kind = ElementTree.fromstring(ElementTree.tostring(other)), rng.randrange(5)
        if kind == 0:
            child.tag = other.tag
        elif kind == 1:
            child.attrib = dict(other.attrib)
        parent[:] = [
            part for x in parent for part in ([x], [x], [], [copy], [x, copy])[kind * (x is child)]
        ]
    return ElementTree.tostring(root, "unicode")


def _read(files, *goals):
    """The first file is the model."""
    with tempfile.TemporaryDirectory() as folder, allowing(WORK):
        for name, content in files.items():
            Path(folder, name).write_bytes(content if type(content) is bytes else content.encode())
        try:
            model = hplp.load(Path(folder, next(iter(files))))
            rows = model.query_all(goals or None, eps=0.1, risk=0)
        except hplp.HplpError as error:
            # Only a mistake of the whole file, such as having no query, has no place.
            whole = re.search("no quer|nothing to ask", error.problem)
            assert error.span or whole, f"no place in: {error}\n{files}"
            assert len(str(error)) < 2000, f"a long message: {error!s:.300}\n{files}"
            return ["refused"]
        except BaseException as error:
            error.add_note(f"{files!r:.6000}")
            raise
    assert all(row.lower <= row.upper for row in rows) and str(rows) is not None
    return ["answered"]


def fuzz_xml(rng):
    text = EVENT_TREE
    if rng.random() < 0.4:
        text = WRITERS["xml"](Plant(rng, 4, ["xml"]), rng).case().text
    return _read({"model.xml": rng.choice([damaged, _restructured])(rng, text)})


def fuzz_bif(rng):
    text = Network(rng, 4).case(rng, "bif").text
    header = 'network "n" { property note "a; b"; } // a line\n/* a block */\n'
    return _read({"model.bif": damaged(rng, header + text)})


def fuzz_prolog(rng):
    return _read({"model.pl": damaged(rng, rng.choice([SLICES, TOKENS]))})


def fuzz_tables(rng):
    encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
    content = damaged(rng, rng.choice(TABLES)).encode(encoding, "replace")
    return _read({"model.pl": TABLE_USER, "parts.csv": content[: rng.choice([None] * 9 + [-1])]})


def mutated(case, rng):
    """A program of any family, with numbers or names changed, is put to some command."""
    text, command = damaged(rng, case.text, 6), rng.choice(COMMANDS)
    if case.mean:
        command = rng.choice(["expect", "sample", "cdf"])
    options = {"n": 200, "seed": 1} if command == "sample" else {"eps": 0.1}
    try:
        with allowing(WORK, seconds=10):  # Grounding charges no work, and may have become endless.
            ask = getattr(hplp.parse(text, case.language), command)
            assert repr(ask(case.goal, case.given, **options))
    except hplp.HplpError:
        return ["refused"]
    except BaseException as error:
        error.add_note(f"{command} of\n{text:.6000}\nwhich was")
        raise
    return ["answered"]


READERS = fuzz_xml, fuzz_bif, fuzz_prolog, fuzz_tables
