"""What a function's code does, and what it reads from outside.

File names, line numbers, comments and docstrings are left out. So are the instructions that depend
on how the source was laid out, or on whether it was compiled as a script or as a notebook's cell.
"""

import dis
import hashlib
import inspect
from bisect import bisect_left
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

# Instructions that do not change what the code computes.
_PADDING = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "PRECALL", "COPY_FREE_VARS"}
_SYNONYMS = {
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
}
_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_CLOSURE_LOADS = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_KEY_LOADS = {"LOAD_CONST", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF"}
_ITEM_ACCESSES = {"BINARY_SUBSCR": "[]", "STORE_SUBSCR": "[]="}
_STORES = {"STORE_GLOBAL", "STORE_DEREF"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
# What a class body stores about its own source.
_CLASS_NOTES = ("__doc__", "__firstlineno__", "__qualname__")
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class Variable(NamedTuple):
    """One place where the code reads a global or a closure's variable, as in `settings.step`.

    Attributes:
        name: The variable's name.
        accesses: The attributes that are then taken from it, in order. "[]" stands for reading an
            item, and "[]=" for setting one.
        is_global: Whether it is a global, and not a closure's variable.
    """

    name: str
    accesses: tuple[str, ...]
    is_global: bool


class Import(NamedTuple):
    """An import statement inside the function."""

    module: str
    names: tuple[str, ...] | None
    level: int


class Code(NamedTuple):
    """A digest of the instructions, and their operands: constants, `Variable`s and `Import`s."""

    digest: bytes
    operands: tuple[Any, ...]


@lru_cache(1024)
def read(code: CodeType, closure: frozenset[str]) -> Code:
    """Digest a function's code, with that of the functions defined in it.

    Args:
        code: The function's code object.
        closure: The names of the variables that it takes from enclosing functions.
    """
    bytecode: Any = dis.Bytecode(code)
    instructions = [_normalised(each) for each in bytecode if each.opname not in _PADDING]
    offsets = [each.offset for each in instructions]
    assigned = {each.argval for each in instructions if each.opname in _STORES}
    steps: list[Any] = [_signature(code)]
    operands: list[Any] = []
    for index, this in enumerate(instructions):
        is_global = this.opname in _GLOBAL_LOADS
        if is_global or (this.opname in _CLOSURE_LOADS and this.argval in closure):
            # A number counts the same whether it is written out or held in a variable.
            named = this.argval in assigned or this.opname == "LOAD_NAME"
            steps.append(("LOAD", this.argval) if named else "LOAD_CONST")
            if not (_only_counts(instructions, index) or _starts_stopwatch(instructions, index)):
                operands.append(Variable(this.argval, _accesses(instructions, index), is_global))
        elif this.opname == "LOAD_CONST" or this.opcode in dis.hasconst:
            constant = code.co_consts[this.arg] if this.opcode in dis.hasconst else this.argval
            if isinstance(constant, CodeType):
                inner = read(constant, closure.intersection(constant.co_freevars))
                steps.append(inner.digest)
                operands += inner.operands
            elif not _is_class_note(instructions[index + 1 : index + 2]):
                steps.append(this.opname)
                operands.append(constant)
        elif this.opname == "IMPORT_NAME":
            level, names = (each.argval for each in instructions[index - 2 : index])
            steps.append(this.opname)
            operands.append(Import(this.argval, names, level))
        elif this.opcode in _JUMPS:
            steps.append((this.opname, bisect_left(offsets, this.argval)))
        else:
            steps.append((this.opname, this.argval))
    steps += (
        [bisect_left(offsets, offset) for offset in (handler.start, handler.end, handler.target)]
        for handler in bytecode.exception_entries
    )
    return Code(hashlib.sha256(repr(steps).encode()).digest(), tuple(operands))


def _normalised(instruction: dis.Instruction) -> Any:
    """The instruction, under one name for all the forms that Python's versions give it."""
    name = _SYNONYMS.get(instruction.opname, instruction.opname)
    if name == "BINARY_OP" and instruction.argrepr == "[]":
        name = "BINARY_SUBSCR"
    return instruction._replace(opname=name)


def _signature(code: CodeType) -> tuple[Any, ...]:
    """The names and the kinds of the function's parameters."""
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return names, code.co_posonlyargcount, code.co_argcount, code.co_flags & _STARRED


def _accesses(instructions: list[dis.Instruction], index: int) -> tuple[str, ...]:
    """`Variable.accesses` for the variable that the instruction at this index loads."""
    match instructions[index + 1 : index + 3]:
        case [load, *_] if load.opname == "LOAD_ATTR":
            return load.argval, *_accesses(instructions, index + 1)
        case [key, access] if key.opname in _KEY_LOADS and access.opname in _ITEM_ACCESSES:
            later = _accesses(instructions, index + 2) if access.opname == "BINARY_SUBSCR" else ()
            return _ITEM_ACCESSES[access.opname], *later
    return ()


def _only_counts(instructions: list[dis.Instruction], index: int) -> bool:
    """Whether the load is that of `count += 1`, where the count's value affects nothing else."""
    match instructions[index : index + 4]:
        case [load, amount, operation, store] if amount.opname == "LOAD_CONST":
            is_stored = store.opname in _STORES and store.argval == load.argval
            return operation.argrepr == "+=" and is_stored
    return False


def _starts_stopwatch(instructions: list[dis.Instruction], index: int) -> bool:
    """Whether the load is that of `start` in `time.time() - start`.

    Such a value differs in every run of a script, so it is left out of the fingerprint.
    """
    match instructions[max(index - 2, 0) : index + 2]:
        case [clock, call, _, operation] if call.opname == "CALL" and call.arg == 0:
            return clock.argval in _CLOCKS and operation.argrepr == "-"
    return False


def _is_class_note(following: list[dis.Instruction]) -> bool:
    """Whether the following instruction stores a constant as one of the `_CLASS_NOTES`."""
    return any(each.opname == "STORE_NAME" and each.argval in _CLASS_NOTES for each in following)
