import json

import numpy as np
import pytest

import isofuse


@pytest.fixture
def expected(fixtures):
    """From sentence-transformers."""
    return json.loads((fixtures / "retrieval/expected.json").read_text())


@pytest.fixture
def embedder(fixtures):
    return isofuse.Model(fixtures / "retrieval/bert", backend="cpu", threads=1)


def cosines(ours, theirs):
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    return (ours * theirs).sum(axis=1) / lengths


def test_embeds_as_sentence_transformers_does(embedder, expected):
    texts, theirs = expected["texts"], expected["bert"]
    vectors = embedder.embed(texts)
    assert (vectors.dtype, vectors.shape) == (np.float32, (5, embedder.info.embedding_size))
    assert cosines(vectors, theirs["plain"]).min() > 0.99999
    assert cosines(embedder.embed(texts[:2], prompt_name="query"), theirs["query"]).min() > 0.99999
    cut = embedder.embed([expected["long"]], truncate=True)
    assert cosines(cut, theirs["truncated"]).min() > 0.99999


def test_takes_one_text_or_any_iterable(embedder, expected):
    texts = expected["texts"]
    assert np.array_equal(embedder.embed(texts[3]), embedder.embed(iter(texts))[3])
    assert embedder.embed(np.array(texts), dimensions=8).shape == (5, 8)
    assert embedder.embed([]).shape == (0, 64)


def test_refuses_what_it_cannot_embed(embedder, model, expected):
    with pytest.raises(ValueError, match="text 1"):
        embedder.embed(["A cat", expected["long"]])
    with pytest.raises(TypeError, match=r"texts\[1\]"):
        embedder.embed(["A cat", None])
    for wrong in (lambda: model.embed("A cat"), lambda: embedder.generate("A cat")):
        with pytest.raises(isofuse.UnsupportedError):
            wrong()


def test_reranks_as_sentence_transformers_does(fixtures, expected):
    reranker = isofuse.Model(fixtures / "retrieval/bert-reranker", backend="cpu")
    scores = reranker.rerank(expected["query"], expected["texts"])
    assert scores == pytest.approx(expected["bert-reranker"]["plain"], abs=0.02)
    with pytest.raises(TypeError, match="has to be a list"):
        reranker.rerank("Which?", "A cat")
