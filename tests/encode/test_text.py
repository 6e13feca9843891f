"""Free text, against scikit-learn's TF-IDF."""

from functools import reduce

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from clearfit.errors import InputError
from clearfit.tables import learn_encoder, read_like, read_table
from clearfit.tables.encode.drift import Watch
from clearfit.tables.encode.learn import encoder_from
from clearfit.tables.encode.summary import merge, summarise


def reviews(count, seed=0):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("abcdéfgh"), rng.integers(3, 8))) for _ in range(600)]
    ranks = [rng.zipf(1.3, rng.integers(1, 12)) % len(words) for _ in range(count)]
    return [" ".join(words[rank] for rank in review) for review in ranks]


def test_words_pairs_and_pieces_are_scikit_learns():
    texts = reviews(400)
    table = read_table({"review": [*texts, None]})
    encoder = learn_encoder(table, ["review"], slice(300))
    oracles = [
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True),
    ]
    expected = np.hstack([o.fit(texts[:300]).transform([*texts, ""]).toarray() for o in oracles])
    assert (encoder.text, encoder.categorical) == (["review"], [])
    np.testing.assert_allclose(encoder.transform(table), expected, atol=1e-12)
    alone = read_like({"review": [texts[350].upper(), "!", None]}, table.schema, ["review"])
    np.testing.assert_allclose(encoder.transform(alone), expected[[350, -1, -1]], atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"keep": ["note"]}, {"text": ["note"]}])
def test_a_word_of_one_row_is_never_kept(options):
    table = read_table(
        {"note": [*dict.fromkeys(reviews(100)), "call Quixotic, Quixotic", "call me"]}
    )
    names = " ".join(learn_encoder(table, ["note"], **options).names).lower()
    assert 'note has "call"' in names
    assert not any(piece in names for piece in ("qui", "xot", "tic"))


def test_names_that_repeat_are_both_levels_and_text():
    names = [f"{owner}'s {trade}" for owner in "ABCDEFGHIJ" for trade in ("bar", "café", "inn")]
    few, many = (read_table({"shop": names * copies}) for copies in (3, 30))
    encoder = learn_encoder(few, ["shop"])
    assert encoder.text == encoder.categorical == ["shop"]
    assert {"shop=A's bar", 'shop has "a\'s"', 'shop has "café"'} <= set(encoder.names)
    assert not learn_encoder(many, ["shop"]).text
    assert learn_encoder(many, ["shop"], text=["Shop"]).text == ["shop"]
    declared = read_table({"shop": names * 3}, categorical=["shop"])
    assert not learn_encoder(declared, ["shop"]).text


def test_names_of_people_and_numbers_with_spaces_are_ids():
    rng = np.random.default_rng(0)
    surnames = ["".join(rng.choice(list("abcdefgh"), 6)).title() for _ in range(400)]
    people = [f"{rng.choice(surnames)}, Mr. {rng.choice(surnames[:30])}" for _ in range(300)]
    goods = [" ".join(rng.choice(surnames[:30], 3)) for _ in range(300)]
    phones = [" ".join(map(str, rng.integers(100, 999, 3))) + "-1" for _ in range(300)]
    table = read_table({"who": people, "customer_name": goods, "product": goods, "tel": phones})
    encoder = learn_encoder(table, table.names)
    assert encoder.columns == encoder.text == ["product"]
    assert "--text" in encoder.dropped["who"]
    assert learn_encoder(table, table.names, text=["who"]).text == ["who", "product"]
    assert learn_encoder(table, ["who"]).text == ["who"]


def test_lone_rows_have_levels_only_among_codes_and_declared_categories():
    codes = [*[1, 2, 3] * 10, 4, 5]
    shops = [f"s{code}" for code in codes]
    table = read_table({"a": shops, "b": shops, "shop_id": codes}, categorical=["b"])
    encoder = learn_encoder(table, table.names)
    assert {"b=s4", "shop_id=4", "a=(other)"} <= set(encoder.names)
    assert not {"a=s4", "b=(other)"} & set(encoder.names)
    assert "b=s4" not in set(learn_encoder(table, ["b"], text=["b"]).names)
    new = read_like({"a": ["s9"], "b": ["s9"], "shop_id": [9]}, table.schema, table.names)
    Watch(encoder).see(new)
    assert not new.notes


def test_text_in_other_words_is_drift():
    texts = reviews(900)
    table = read_table({"review": texts[:300]})
    encoder = learn_encoder(table, ["review"])

    def findings(cells):
        watch = Watch(encoder)
        watch.see(read_like({"review": cells}, table.schema, ["review"]))
        return [finding.message for finding in watch.findings()]

    assert not any(findings(texts[300:end]) for end in (301, 310, 350, 900))
    (message,) = findings([text[::-1] for text in texts[300:400]])
    assert "'review' has other words in 100 of 100 rows" in message


def test_scripts_without_spaces_and_signs():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("好吃不贵很快"), 6)) + "👍!" for _ in range(100)]
    names = set(learn_encoder(read_table({"t": texts}), ["t"]).names)
    assert {'t has "好"', 't has "好 吃"', 't has "👍"', 't has "!"'} <= names


def test_chunks_teach_the_same_words():
    texts = reviews(300)
    table = read_table({"review": texts})
    chunks = [{"review": texts[start : start + 70]} for start in range(0, 300, 70)]
    parts = [summarise(read_like(rows, table.schema, ["review"]), ["review"]) for rows in chunks]
    merged, whole = encoder_from(reduce(merge, parts)), learn_encoder(table, ["review"])
    np.testing.assert_allclose(merged.transform(table), whole.transform(table))


def test_numbers_are_no_text():
    with pytest.raises(InputError, match="'x' was read as numbers"):
        learn_encoder(read_table({"x": [1.5, 2.5]}), ["x"], text=["x"])
