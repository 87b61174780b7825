import numpy as np
import pandas as pd

from soslasso.plots import literal
from soslasso.report import cell, new_figure
from soslasso.report.page import _environment


def test_every_part_escapes_users_text():
    source = """{% from "parts.html" import figure, table, facts, notice %}
    {{ table(frame, 1) }}{{ facts({text: text}) }}{{ notice(text) }}{{ figure(picture, text) }}"""
    text, picture = '"><script>$\\nonsense$', new_figure(1, 1)
    picture.text(0, 0, literal(text))
    frame = pd.DataFrame({text: [text, "unshown"]})
    page = _environment("soslasso.report").from_string(source).render(frame=frame, text=text, picture=picture)
    assert page.count("&#34;&gt;&lt;script&gt;") == 7
    assert "<script" not in page
    assert "unshown" not in page
    assert "The first 1 of 2 rows" in page


def test_cells_are_readable():
    values = [True, 12345, np.int64(7), 0.123456, float("nan"), None, "007"]
    assert list(map(cell, values)) == ["yes", "12,345", "7", "0.1235", "", "", "007"]
