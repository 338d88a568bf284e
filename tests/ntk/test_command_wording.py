import json

from click.testing import CliRunner

from surefit.cli import main


def test_nearly_parallel_rows_get_advice_and_are_not_called_inseparable():
    table = "time,x,y\n1e9,-30,0\n1e9,-10,0\n1e9,20,1\n1e9,40,1\n"
    printed = CliRunner().invoke(main, ["ntk", "-", "--json"], input=table)
    assert "Centre or scale the columns" in printed.stderr
    figures = json.loads(printed.stdout)
    assert (figures["margin"]["separable"], figures["width"]["exact"]) == (True, True)
    assert "no width separates" not in printed.stdout.lower()
