"""Runs a command under a seccomp profile in Docker's format: confine.py PROFILE COMMAND..."""

import ctypes
import json
import os
import sys
from pathlib import Path

ACTIONS = {"SCMP_ACT_ALLOW": 0x7FFF0000, "SCMP_ACT_ERRNO": 0x00050000}
OPERATORS = {"SCMP_CMP_MASKED_EQ": 7}
UNKNOWN_CALL = -1
# An older libseccomp may not know these, and a runtime then passes over them.
RECENT_CALLS = {"cachestat"}


class Comparison(ctypes.Structure):
    _fields_ = [
        ("index", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("value_two", ctypes.c_uint64),
    ]


def confine(profile: dict) -> None:
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    default = ACTIONS[profile["defaultAction"]] | profile["defaultErrnoRet"]
    context = ctypes.c_void_p(seccomp.seccomp_init(default))
    for rule in profile["syscalls"]:
        tests = [
            Comparison(it["index"], OPERATORS[it["op"]], it["value"], it["valueTwo"])
            for it in rule.get("args", [])
        ]
        array, action = (Comparison * len(tests))(*tests), ACTIONS[rule["action"]]
        for name in rule["names"]:
            number = seccomp.seccomp_syscall_resolve_name(name.encode())
            if number == UNKNOWN_CALL and name in RECENT_CALLS:
                continue
            if seccomp.seccomp_rule_add_array(context, action, number, len(tests), array):
                sys.exit(f"libseccomp refuses the rule for {name}")
    if seccomp.seccomp_load(context):
        sys.exit("the kernel refuses the profile")


confine(json.loads(Path(sys.argv[1]).read_text()))
os.execvp(sys.argv[2], sys.argv[2:])
