"""Every page's commands, Python, settings and links, checked against the product without running them."""

import ast
import dataclasses
import inspect
import json
import pkgutil
import re
import runpy
import tomllib
import typing
from functools import cache

import click
import pytest

import unspool
from support import pages
from support.pages import PAGES, REPOSITORY
from unspool.analysis.expectations.reading import expectations_from
from unspool.analysis.redaction.redactor import Redactor
from unspool.cli import group
from unspool.experiments.retention.rules import Rules
from unspool.server.team.signing_in.config import config_from
from unspool.store.keys.policy import key_tables
from unspool.store.settings import load_settings

each_page = pytest.mark.parametrize("page", PAGES)
# The settings that are checked only where they are used. Key files and commands are not opened.
LATER_CHECKS = {
    "encryption": lambda table: key_tables(table, None),
    "redaction": lambda table: Redactor(b"0" * 32, table),
    "retention": Rules.from_table,
    "signin": config_from,
    "signing": lambda table: {"key_file": 0, "key_command": 0}[next(iter(table))],
}


def parse(arguments, *, whole=True):
    """Raises click's error for what the command would refuse. A part of a command needs only its flags to exist."""
    command, context = group, click.Context(group)
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        name, command, arguments = arguments[0], command.get_command(context, arguments[0]), arguments[1:]
        if command is None:
            raise click.UsageError(f"there is no command {name}")
    if whole and "--help" not in arguments:
        command.make_context("unspool", arguments).close()
    known = {"--help", *(flag for each in command.params for flag in each.opts)}
    for word in arguments[: arguments.index("--") if "--" in arguments else None]:
        if re.fullmatch(r"--[a-z-]+", word) and word not in known and not whole:
            raise click.NoSuchOption(word)


@each_page
def test_commands_parse(page):
    for block in pages.blocks(page, "sh", "console", "yaml", *["text"] * (page == "docs/commands.md")):
        for line in pages.command_lines(block):
            line = re.sub(r"(?<=\S)  +[a-zA-Z].*", "", line) if block.language == "text" else line  # a remark
            for arguments in pages.unspool_calls(line):
                try:
                    parse(arguments)
                except click.UsageError as error:
                    pytest.fail(f"{block.place}: {line}: {error.format_message()}")


@cache
def every_flag():
    places = ("tests/surface.txt", "benchmarks/*.py", "src/unspool/pytest_plugin/*.py")
    return set(
        re.findall(r"--[a-z-]+", " ".join(path.read_text() for each in places for path in REPOSITORY.glob(each)))
    )


@each_page
def test_commands_flags_names_and_files_in_the_prose_exist(page):
    for span in pages.code_spans(page):
        if re.match(r"unspool (?!run |data )[a-z]", span):  # those two begin texts that are signed or hashed
            parse(span.split()[1:], whole=False)
        elif flag := re.match(r"--[a-z-]+[a-z](?= |$)", span):
            assert flag[0] in every_flag(), span
        elif name := re.match(r"@?unspool\.(?!toml|prom|example)(\w+)(\(|$)", span):
            assert name[1] in unspool.__all__, span
        elif page in ("docs/architecture.md", "docs/contributing.md") and re.fullmatch(r"[\w/]+/(\w+\.py)?", span):
            assert span == "results/" or any(path.endswith(f"/{span}") for path in source_paths()), span
        elif target := re.match(r"make ([a-z-]+)", span):
            assert f"\n{target[1]}:" in (REPOSITORY / "Makefile").read_text(), span


@cache
def source_paths():
    tops = [REPOSITORY / top for top in ("src", "tests", "scripts", "benchmarks")]
    found = (path for top in tops for path in (top, *top.glob("**/*")))
    return [str(path) + "/" * path.is_dir() for path in found if "__pycache__" not in path.parts]


@cache
def arguments_of(name):
    return inspect.Signature(list(surface()["arguments"](getattr(unspool, name))))


@cache
def surface():
    return runpy.run_path(str(REPOSITORY / "scripts/surface.py"))


def type_of(node, names):
    """The public class of an expression, where that can be told. It fails on an attribute that the class lacks."""
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Subscript):
        return item_of(type_of(node.value, names))
    if isinstance(node, ast.Call) and (name := re.fullmatch(r"unspool\.(\w+)", ast.unparse(node.func))):
        function = getattr(unspool, name[1])
        if inspect.isclass(function):
            inspect.signature(function).bind_partial(*node.args, **{each.arg: None for each in node.keywords})
            return function
        arguments_of(name[1]).bind_partial(*node.args, **{each.arg: None for each in node.keywords})
        if returned := re.fullmatch(r"(list\[)?(\w+)]?", function.__annotations__["return"]):
            class_ = getattr(unspool, returned[2], None)
            return list[class_] if returned[1] else class_
    if isinstance(node, ast.Attribute) and (owner := type_of(node.value, names)):
        fields = typing.get_type_hints(owner) if dataclasses.is_dataclass(owner) else {}
        assert node.attr in fields or hasattr(owner, node.attr), ast.unparse(node)
        hint = fields.get(node.attr)
        hint = typing.get_args(hint)[0] if type(None) in typing.get_args(hint) else hint
        return hint if dataclasses.is_dataclass(item_of(hint) or hint) else None
    return None


def item_of(hint):
    return typing.get_args(hint)[0] if typing.get_origin(hint) is list else None


def check_python(node, names):
    if isinstance(node, ast.ImportFrom) and node.module.startswith("unspool"):
        for each in node.names:
            pkgutil.resolve_name(f"{node.module}:{each.name}")
    elif isinstance(node, ast.Assign):
        names[ast.unparse(node.targets[0])] = type_of(node.value, names)
    elif isinstance(node, ast.For):
        names[ast.unparse(node.target)] = item_of(type_of(node.iter, names))
    type_of(node, names)
    for child in ast.iter_child_nodes(node):
        check_python(child, names)


@each_page
def test_python_compiles_and_names_what_exists(page):
    for block in pages.blocks(page, "python"):
        compile(block.text, block.place, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        check_python(ast.parse(block.text), {"unspool": unspool})


@each_page
def test_settings_and_expectations_are_accepted(page, tmp_path, monkeypatch):
    monkeypatch.setenv("UNSPOOL_SIGNIN_SECRET", "for the test")
    for block in pages.blocks(page, "json"):
        json.loads(block.text)
    for block in pages.blocks(page, "toml"):
        if "exit_status" in (table := tomllib.loads(block.text)):
            expectations_from(table)
            continue
        (tmp_path / "unspool.toml").write_text(block.text, encoding="utf-8")
        settings = load_settings(tmp_path)
        for name, check in LATER_CHECKS.items():
            if table := getattr(settings, name):
                check(table)


@each_page
def test_links_resolve(page):
    for link in pages.links(page):
        if not re.match(r"https?://", link):
            file, _, anchor = link.partition("#")
            target = ((REPOSITORY / page).parent / file).resolve() if file else REPOSITORY / page
            assert target.exists(), link
            assert not anchor or anchor in pages.anchors(str(target.relative_to(REPOSITORY))), link


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - set(pages.links("README.md")) == {"README.md"}


@pytest.mark.parametrize(
    "wrong",
    [
        "unspool.lode('x')",
        "unspool.fork('x', 3, sytem='')",
        "for step in unspool.load('x').steps:\n    print(step.knd)",
        "found = unspool.why('x')\nfound.search.twig",
        "from unspool.capture.patching import nothing",
    ],
)
def test_wrong_python_is_caught(wrong):
    with pytest.raises((AssertionError, AttributeError, TypeError)):
        check_python(ast.parse(wrong), {"unspool": unspool})


@pytest.mark.parametrize("wrong", ["unspool shwo x", "A=1 unspool show", "ls | unspool keys create x --out . > y"])
def test_wrong_commands_are_caught(wrong):
    (arguments,) = pages.unspool_calls(wrong)
    with pytest.raises(click.UsageError):
        parse(arguments)
