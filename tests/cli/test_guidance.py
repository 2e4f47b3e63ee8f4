"""A newcomer's guesses lead somewhere."""

import pytest

HOST = ("--host", "example:xeon-2s")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["generate"], "Did you mean gen?"),
        (["help", "lnit"], "Did you mean lint?"),
        (["xyz"], "Choose from: audit, bench,"),
        (["gen", "site.toml"], "put --profile before it"),
        (["host", "example:laptop"], "put --host before it"),
        (["tune", "stream"], "--bench before it"),
    ],
)
def test_a_near_miss_names_the_right_words(vmtune, words, advice):
    assert advice in vmtune(*words, status=2).stderr


@pytest.mark.parametrize("command", [[], ["gen"]])
def test_help_as_a_word(vmtune, command):
    assert vmtune("help", *command).stdout == vmtune(*command, "--help").stdout


@pytest.mark.parametrize(
    ("flag", "ending"),
    [
        ("--diff", "Nothing is applied yet: --define saves this to libvirt, and --in-place to the file.\n"),
        ("--in-place", "libvirt does not have this yet: virsh define the file, or add --define.\n"),
    ],
)
def test_retune_says_what_is_still_to_do(vmtune, flag, ending):
    vmtune("gen", *HOST, "--profile", "migratable", "--vcpus", 4, "--memory", "4G", "-o", "db.xml")
    assert vmtune("retune", "db.xml", *HOST, flag).stderr.endswith(ending)
