from functools import partial

import pytest


@pytest.fixture(scope="module")
def cached_grammar(tmp_path_factory):
    """Each line that is built analyses the grammar of expressions twice, which is most of its cost."""
    utilities = pytest.importorskip("xdeps.madxutils")

    def parser(build, folder, grammar, **options):
        return build(grammar, cache=str(folder / str(hash(grammar))), **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(utilities, "Lark", partial(parser, utilities.Lark, tmp_path_factory.mktemp("lark")))
        yield
