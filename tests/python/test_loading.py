import gc
import importlib.metadata
import logging
import shutil
from pathlib import Path

import pytest

import isofuse


def test_reports_what_it_loaded(llama):
    info = isofuse.Model(str(llama), backend="cpu", context=128).info
    assert (info.architecture, info.vocabulary_size, info.trained_context) == ("llama", 320, 1024)
    assert info.context == 128
    assert info.device.name == isofuse.devices("cpu")[0].name


def test_has_the_engines_version():
    assert isofuse.__version__ == importlib.metadata.version("isofuse")


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"contxt": 5}, TypeError, "unexpected keyword argument 'contxt'"),
        ({"context": "5"}, TypeError, "context cannot be '5'"),
        ({"backend": "abacus"}, ValueError, "abacus"),
        ({"lora": ""}, ValueError, "lora is empty"),
        ({"lora": "absent"}, FileNotFoundError, "absent"),
        ({"draft": ""}, ValueError, "draft is empty"),
        ({"draft": "absent"}, FileNotFoundError, "absent"),
        ({"device_memory": 1}, MemoryError, "device_memory"),
        ({"memory_budget": 1}, MemoryError, "budget"),
    ],
)
def test_refuses_wrong_options(llama, options, kind, cause):
    with pytest.raises(kind, match=cause):
        isofuse.Model(llama, **options)


def test_a_draft_changes_no_reply(llama):
    plain, guessed = (
        isofuse.Model(llama, backend="cpu", draft=draft).chat().send("Hi", max_tokens=12)
        for draft in ("off", llama)
    )
    assert guessed.collect() == plain.collect()
    assert guessed.drafted >= guessed.accepted > plain.drafted == 0
    assert guessed.round_seconds > 0


def test_mtp_names_a_models_own_heads(fixtures, llama):
    assert isofuse.Model(fixtures / "models/qwen35", backend="cpu", draft="mtp").info.generates
    with pytest.raises(isofuse.Error, match="has no draft heads"):
        isofuse.Model(llama, backend="cpu", draft="mtp")


def test_a_named_back_end_does_not_fall_back(llama):
    with pytest.raises(isofuse.Error):
        isofuse.Model(llama, backend="cuda", device=99)


def test_a_missing_file_is_not_found(tmp_path):
    for name in (tmp_path / "absent.gguf", str(tmp_path / "absent.gguf"), tmp_path / "\udcff"):
        with pytest.raises(FileNotFoundError, match=tmp_path.name):
            isofuse.Model(name)
    with pytest.raises(FileNotFoundError, match="give hf:owner/repo"):
        isofuse.Model("owner/repo")


def test_hub_names_come_from_the_cache(llama, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--owner--repo", "a" * 40
    shutil.copytree(llama, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert isofuse.Model("hf:owner/repo", backend="cpu").info.vocabulary_size == 320
    with pytest.raises(isofuse.DownloadError, match="hf:owner/other: .*HF_HUB_OFFLINE"):
        isofuse.Model("hf:owner/other")


def test_logs_through_logging_and_prints_nothing(llama, caplog, capfd):
    with caplog.at_level(logging.INFO, "isofuse"):
        isofuse.Model(llama, backend="cpu")
    assert "running llama on cpu" in caplog.text
    assert capfd.readouterr() == ("", "")


def test_unloads_with_its_last_user_without_the_collector(llama):
    def threads():
        return len(list(Path("/proc/self/task").iterdir()))

    gc.disable()
    try:
        chat = isofuse.Model(llama, backend="cpu", threads=17).chat()
        assert chat.send("Hi", max_tokens=3).tokens
        loaded = threads()
        del chat
        assert threads() < loaded - 8
    finally:
        gc.enable()
