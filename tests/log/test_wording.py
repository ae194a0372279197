import unicodedata

from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.schemas.wording import digests_of, stem_of, tidy

seeded = settings(max_examples=500, derandomize=True, deadline=None)
texts = st.text(" \t\n\x1c\x85\xa0\u2000\u2028\u200baAeéÉ\u0301ΣσςİI", max_size=6)


@seeded
@given(texts | st.text(st.characters(exclude_categories=["Cs"])))
def test_spacing_and_case_are_as_python_has_them(text):
    assert tidy(text) == " ".join(text.split())
    assert stem_of(text) == " ".join(unicodedata.normalize("NFC", text).lower().split())


@seeded
@given(st.lists(texts, min_size=2, max_size=12))
def test_digests_agree_where_the_texts_do(many):
    worded = [text for text in many if text.strip()]
    assert all(digests_of(text) is None for text in many if text not in worded)
    for place, same in enumerate((tidy, stem_of)):
        pairs = {(same(text), digests_of(text)[place]) for text in worded}
        assert len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
