"""Prints a line for each public item in the JSON that rustdoc wrote for the crate.

Usage: items.py FILE. A shape of item or type that is not known here is an error, never a gap.
"""

import json
import sys

# Users rely on these although no line of the source promises them.
AUTO_TRAITS = ("Send", "Sync", "Unpin")
# Derived along with others, and of no use to name.
IMPLIED_TRAITS = ("StructuralPartialEq", "TrivialClone")
STANDARD_CRATES = ("core", "alloc", "std")

with open(sys.argv[1], encoding="utf-8") as file:
    crate = json.load(file)


def item(id):
    return crate["index"][str(id)]


def shape(value):
    """The name and the contents of a variant of one of rustdoc's enums."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def joined(parts, before="", after="", between=", "):
    parts = [part for part in parts if part]
    return before + between.join(parts) + after if parts else ""


def path(reference):
    """Another crate's name is spelled out, since it ties us to that crate's version."""
    parts = crate["paths"][str(reference["id"])]["path"]
    is_foreign = parts[0] not in (*STANDARD_CRATES, item(crate["root"])["name"])
    return f"{parts[0]}::" * is_foreign + parts[-1] + arguments(reference["args"])


def arguments(given):
    if not given:
        return ""
    kind, inner = shape(given)
    if kind == "parenthesized":
        return f"({joined(map(type_, inner['inputs']))}){returned(inner['output'])}"
    plain = [type_(value) if kind == "type" else value for kind, value in map(shape, inner["args"])]
    bound = [f"{it['name']} = {type_(it['binding']['equality']['type'])}" for it in inner["constraints"]]
    return joined(plain + bound, "<", ">")


def returned(output):
    return f" -> {type_(output)}" if output else ""


def bounds(given):
    def bound(kind, inner):
        if kind == "trait_bound":
            return "?" * (inner["modifier"] == "maybe") + path(inner["trait"])
        return inner if kind == "outlives" else f"use<{joined(shape(it)[1] for it in inner)}>"

    return joined((bound(*shape(it)) for it in given), between=" + ")


def type_(given):
    kind, it = shape(given)
    return {
        "resolved_path": lambda: path(it),
        "generic": lambda: it,
        "primitive": lambda: it,
        "tuple": lambda: f"({joined(map(type_, it))})",
        "slice": lambda: f"[{type_(it)}]",
        "array": lambda: f"[{type_(it['type'])}; {it['len']}]",
        "impl_trait": lambda: f"impl {bounds(it)}",
        "dyn_trait": lambda: "dyn " + " + ".join(path(each["trait"]) for each in it["traits"]),
        "raw_pointer": lambda: f"*{'mut' if it['is_mutable'] else 'const'} {type_(it['type'])}",
        "borrowed_ref": lambda: "&"
        + joined([it["lifetime"], "mut" * it["is_mutable"], type_(it["type"])], between=" "),
        "function_pointer": lambda: f"fn({joined(type_(given) for _, given in it['sig']['inputs'])})"
        + returned(it["sig"]["output"]),
        "qualified_path": lambda: f"{type_(it['self_type'])}::{it['name']}",
    }[kind]()


def generics(given):
    """The parameters, and the where clause."""
    parameters = []
    for parameter in given["params"]:
        kind, it = shape(parameter["kind"])
        if kind == "lifetime":
            parameters.append(parameter["name"])
        elif kind == "const":
            parameters.append(f"const {parameter['name']}: {type_(it['type'])}")
        elif not it["is_synthetic"]:
            default = it["default"] and f" = {type_(it['default'])}"
            parameters.append(parameter["name"] + joined([bounds(it["bounds"])], ": ") + (default or ""))
    clauses = [it["bound_predicate"] for it in given["where_predicates"]]
    clauses = [f"{type_(it['type'])}: {bounds(it['bounds'])}" for it in clauses]
    return joined(parameters, "<", ">"), joined(clauses, " where ")


def fields(name, ids):
    return [f"field {name}.{it['name']}: {type_(it['inner']['struct_field'])}" for it in map(item, ids)]


def implementations(name, ids):
    lines, traits = [], []
    for it in (item(id)["inner"]["impl"] for id in ids):
        trait = it["trait"] and path(it["trait"])
        if it["blanket_impl"] or it["is_negative"] or trait in IMPLIED_TRAITS:
            continue
        if not trait:
            lines += members_of(name, it["items"])
        elif trait in AUTO_TRAITS:
            traits.append(trait)
        elif not it["is_synthetic"]:
            parameters, clauses = generics(it["generics"])
            types = [(each["name"], each["inner"].get("assoc_type")) for each in map(item, it["items"])]
            types = joined((f"{name} = {type_(each['type'])}" for name, each in types if each), " { ", " }")
            if types or clauses or ":" in parameters or "<" in trait:
                lines.append(f"impl{parameters} {trait} for {type_(it['for'])}{clauses}{types}")
            else:
                traits.append(trait)
    return [joined(sorted(traits), f"traits {name}: ")] * bool(traits) + sorted(lines)


def members_of(name, ids):
    return [line for each in map(item, ids) for line in describe(f"{name}::{each['name']}", each)]


def describe(name, entry):
    kind, it = shape(entry["inner"])
    open_ended = " (non-exhaustive)" * ("non_exhaustive" in entry["attrs"])
    parameters, clauses = generics(it["generics"]) if "generics" in it else ("", "")
    if kind == "module":
        # The module's members in order of name, so that moving code changes nothing.
        members = [(each["name"] or each["inner"]["use"]["name"], each) for each in map(item, it["items"])]
        members.sort(key=lambda member: member[0])
        lines = []
        for member, each in members:
            described = describe(f"{name}::{member}".lstrip(":"), each)
            lines += [""] * bool(described and described[0]) + described
        return lines
    if kind == "use":
        return describe(name, item(it["id"]))
    if kind == "function":
        qualifiers = "".join(f"{word} " for word in ("const", "async", "unsafe") if it["header"][f"is_{word}"])
        inputs = [type_(given) for _, given in it["sig"]["inputs"]]
        if inputs and it["sig"]["inputs"][0][0] == "self":
            inputs[0] = inputs[0].replace("Self", "self")
        output = returned(it["sig"]["output"])
        return [f"{qualifiers}fn {name}{parameters}({joined(inputs)}){output}{clauses}" + ";" * (not it["has_body"])]
    if kind in ("constant", "assoc_const"):
        # The text of a constant, such as a label's key, is part of the stored formats.
        value = it.get("value") or ""
        return [f"const {name}: {type_(it['type'])}" + f" = {value}" * value.startswith('"')]
    if kind == "variant":
        form, inner = shape(it["kind"])
        if form == "struct":
            return [f"variant {name}{open_ended}", *fields(name, inner["fields"])]
        held = (type_(item(id)["inner"]["struct_field"]) for id in inner or ())
        return [f"variant {name}{joined(held, '(', ')')}{open_ended}"]
    if kind == "trait":
        head = f"trait {name}{parameters}{joined([bounds(it['bounds'])], ': ')}{clauses}"
        return [head, *members_of(name, it["items"])]
    if kind == "enum":
        members = members_of(name, it["variants"])
    elif kind == "struct":
        form, inner = shape(it["kind"])
        ids = inner["fields"] if form == "plain" else inner or []
        if None in ids or (form == "plain" and inner["has_stripped_fields"]):
            open_ended = " (private fields)"
        members = fields(name, [id for id in ids if id is not None])
    else:
        sys.exit(f"{name}: cannot list an item of the kind {kind}")
    return [f"{kind} {name}{parameters}{clauses}{open_ended}", *members, *implementations(name, it["impls"])]


print("\n".join(describe("", item(crate["root"]))))
