"""Prints a line for each command of the command line and for each of its options, from its help.

Usage: commands.py PROGRAM
"""

import re
import subprocess
import sys


def help_of(*command):
    arguments = [sys.argv[1], *command, "-h"]
    text = subprocess.run(arguments, check=True, capture_output=True, text=True, env={}).stdout
    # A description that was wrapped goes back on one line.
    return re.sub(r"\n {8,}", "  ", text)


def describe(*command):
    text = help_of(*command)
    print("\ncommand", re.search(r"^Usage: (.*)", text, re.M)[1])
    for name, description in sorted(re.findall(r"^ +([-<\[]\S*(?: \S+)*)(.*)", text, re.M)):
        values = re.search(r"\[possible values: .*?\]", " ".join(description.split()))
        print("option", *command, name, *([values[0]] if values else []))


describe()
listed = re.search(r"^Commands:\n(.*?)\n\n", help_of(), re.M | re.S)[1]
for command in sorted({line.split()[0] for line in listed.splitlines()} - {"help"}):
    describe(command)
