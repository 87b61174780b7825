import pytest

from soslasso.runtime.extras import import_extra


def test_a_missing_extra_names_its_install_command():
    assert import_extra("json", "bayes").dumps(1) == "1"
    with pytest.raises(ImportError, match=r'no_such_module.*pip install "\.\[bayes\]"'):
        import_extra("no_such_module", "bayes")
